package codec

import (
	"encoding/json"
	"errors"
	"reflect"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Our own requests and replies are read with the successor of encoding/json, which takes a fifth of the time over long
// text. Users' types are not, since it reads some tags differently.
var (
	replyRules   = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	requestRules = jsonv2.JoinOptions(replyRules, jsonv2.RejectUnknownMembers(true), jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(keepDigits)))
)

func keepDigits(d *jsontext.Decoder, v *any) error {
	if d.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	digits, err := d.ReadValue()
	*v = json.Number(digits)
	return err
}

// DecodeRequest is [DecodeJSON] for an empty struct of ours. That also words the error, so a fault reads the same everywhere.
func DecodeRequest(data []byte, request any) error {
	if utf8.Valid(data) && jsonv2.Unmarshal(data, request, requestRules) == nil {
		return nil
	}
	reflect.ValueOf(request).Elem().SetZero()
	return DecodeJSON(data, request)
}

// DecodeReply reads what a coordinator or its server has written into a struct of ours. It passes over unknown keys.
func DecodeReply(data []byte, reply any) error { return jsonv2.Unmarshal(data, reply, replyRules) }
