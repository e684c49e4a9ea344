# Wraps prose between words. No line is made to start with what would read as a list or a heading.
!is_prose($0) { print; next }
{
	n = split($0, word, " ")
	for (i = 1; i <= n; i++) {
		size = characters(word[i])
		if (i == 1) column = 0
		else if (column + 1 + size > width && !is_markup(word[i])) { printf "\n"; column = 0 }
		else { printf " "; column++ }
		printf "%s", word[i]
		column += size
	}
	print ""
}

function characters(utf8) {
	gsub(/[\200-\277]/, "", utf8)
	return length(utf8)
}
