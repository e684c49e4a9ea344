package codec

// Shape counts what makes a decoded value take more memory than its bytes.
type Shape struct {
	Items uint64 // of lists and maps, at any depth
	maps  uint64
}

// Weight is about how much memory that is.
func (s Shape) Weight() int64 {
	const itemBytes, mapBytes = 32, 336
	return int64(s.Items*itemBytes + s.maps*mapBytes)
}

// AddPacked counts a packed value without decoding it. It leaves any fault for [Unpack] to report.
func (s *Shape) AddPacked(data []byte) { _, _ = skipPacked(data, 0, s) }

// JSONWeight is about how much more memory than its length some JSON takes, once it is decoded.
func JSONWeight(text string) int64 { return shapeOfJSON(text).Weight() }

// shapeOfJSON counts without decoding.
func shapeOfJSON[T string | []byte](data T) (s Shape) {
	quoted, opened := false, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case quoted:
			quoted = c != '"'
		case c > ' ':
			if c == ',' || opened && c != ']' && c != '}' {
				s.Items++
			}
			if c == '{' {
				s.maps++
			}
			quoted, opened = c == '"', c == '[' || c == '{'
		}
	}
	return s
}
