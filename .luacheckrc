std = "lua54"
max_line_length = 120
globals = { "bina" }
exclude_files = { "build", "**/node_modules" }
files["test"] = { std = "+busted" }
files["lua/types"] = { unused = false, max_comment_line_length = false }
files["plugins/*/types.lua"] = { unused = false }
