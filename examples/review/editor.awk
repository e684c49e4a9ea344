# Does what the notes ask, and nothing else. A sentence with no safe place to split stays as it is.
END {
	count = lines_of("notes", notes)
	for (l = 1; l <= count; l++) {
		asked[notes[l]] = 1
		if (notes[l] ~ /^Write '.*' for '.*'\.$/) {
			split(substr(notes[l], 8, length(notes[l]) - 9), pair, "' for '")
			learn(pair[2], pair[1])
		}
	}

	printf "{\"set\":{\"draft\":\""
	count = lines_of("rejected", draft)
	for (l = 1; l <= count; l++) {
		if (l > 1) printf "%s", "\\n"
		if (is_prose(draft[l])) edit(read_words(draft[l]))
		else printf "%s", draft[l]
	}
	print "\"}}"
}

function edit(n,    i, span, text) {
	for (i = 1; i <= n; i += span) {
		if (i in last && length_note(i) in asked) split_sentence(i, last[i])
		if (span = phrase_at(i, n)) {
			text = before (word[i] ~ /^\(?[A-Z]/ ? capital(plain[phrase]) : plain[phrase]) after
		} else {
			text = word[i]
			span = 1
		}
		printf "%s%s", (i > 1 ? " " : ""), text
	}
}

# split_sentence breaks at the joint that is nearest the middle.
function split_sentence(from, to,    i, w, best, brackets, dependent) {
	# In "If A, and we B, then C" no part before the last comma stands alone.
	dependent = word[from] ~ /^(If|When|Unless|While|Because|Although|Since|Once)$/
	for (i = from; i <= to - 4; i++) {
		w = word[i]
		brackets += gsub(/\(/, "", w) - gsub(/\)/, "", w)
		if (i >= from + 3 && !brackets && !dependent && is_joint(i))
			if (!best || i + best < from + to) best = i
		if (word[i] ~ /,$/ && !is_joint(i)) dependent = 0
	}
	if (!best) return
	sub(/[,;]$/, ".", word[best])
	word[best + 1] = capital(word[best + 1])
}

# A joint is a semicolon, or a comma and a conjunction, before a clause with a subject of its own.
function is_joint(i,    subject) {
	if (i in quoted || word[i] !~ /[,;]$/) return 0
	if (word[i + 1] ~ /^(and|but|so|yet)$/) subject = word[i + 2]
	else if (word[i] ~ /;$/) subject = word[i + 1]
	return subject ~ /^(I|we|you|he|she|it|they|there)$/
}

function capital(text) {
	return toupper(substr(text, 1, 1)) substr(text, 2)
}
