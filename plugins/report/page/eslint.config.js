import js from "@eslint/js";

const markup = "Names and source from a binary must stay text: build elements with h().";

export default [
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off", // tsc checks names
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "html"].map((property) => ({ property, message: markup })),
      ],
    },
  },
];
