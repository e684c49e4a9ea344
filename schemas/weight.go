package schemas

// shape counts what makes a decoded value take more memory than its bytes.
type shape struct {
	items uint64 // of lists and maps, at any depth
	maps  uint64
}

// weight is about how much memory that is.
func (s shape) weight() int64 {
	const itemBytes, mapBytes = 32, 336
	return int64(s.items*itemBytes + s.maps*mapBytes)
}

// JSONWeight is about how much more memory than its length some JSON takes, once it is decoded.
func JSONWeight(text string) int64 { return shapeOfJSON(text).weight() }

// shapeOfJSON counts without decoding.
func shapeOfJSON[T string | []byte](data T) (s shape) {
	quoted, opened := false, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case quoted:
			quoted = c != '"'
		case c > ' ':
			if c == ',' || opened && c != ']' && c != '}' {
				s.items++
			}
			if c == '{' {
				s.maps++
			}
			quoted, opened = c == '"', c == '[' || c == '{'
		}
	}
	return s
}
