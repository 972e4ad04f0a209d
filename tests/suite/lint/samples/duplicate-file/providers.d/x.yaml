cli: { program: x, stdin: "{{prompt}}" }
