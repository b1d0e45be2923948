return { findings=function() return {} end, wanted=function() return {} end, build_summary=function() end, explanations=function() return {} end }
