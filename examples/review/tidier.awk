# Drops a byte-order mark, carriage returns and spare blanks, and joins the lines of each paragraph.
NR == 1 { sub(/^\357\273\277/, "") }
{
	sub(/\r$/, "")
	n = split($0, lines, "\r")
	if (n == 0) take("")
	for (i = 1; i <= n; i++) take(lines[i])
}
END { print "" }

function take(line,    prose) {
	if (fence == "" && line ~ /^[ \t]*$/) {
		gap = begun
		return
	}
	if (fence == "" && line ~ /^  ?[A-Za-z]/ && (gap || !begun)) sub(/^ +/, "", line)
	if (prose = is_prose(line)) {
		gsub(/\302\240/, " ", line) # a no-break space
		gsub(/[ \t]+/, " ", line)
		sub(/ $/, "", line)
	}
	printf "%s%s", (!begun ? "" : gap ? "\n\n" : prose && wrapped ? " " : "\n"), line
	# A short line was ended on purpose, as in an address or a verse.
	wrapped = prose && length(line) >= 50 && index(line, " ")
	begun = 1
	gap = 0
}
