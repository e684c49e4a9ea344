# Reads the one line of JSON that an agent with `format: json` is given.
#
# Text stays escaped, so an agent can print it back into JSON as it is. Only \\ and \" are respelt,
# after which every " starts or ends a string, and every \n is a line end.
{
	gsub(/\\\\/, "\\u005c")
	gsub(/\\"/, "\\u0022")
	tokens = split($0, token, "\"")
}

# field returns the string or the whole number that has this key, or "".
function field(key,    i) {
	for (i = 2; i < tokens; i += 2)
		if (token[i] == key && token[i + 1] ~ /^:/)
			return token[i + 1] == ":" ? token[i + 2] : substr(token[i + 1], 2) + 0
	return ""
}

function lines_of(key, lines) {
	return split(field(key), lines, /\\n/)
}
