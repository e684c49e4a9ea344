package schemas

import (
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
)

// Time is microseconds since the Unix epoch; zero is "never". In JSON it is RFC 3339 text.
type Time int64

// TimeOf converts from the standard library's time.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Std converts to the standard library's time, in UTC.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// MarshalJSON implements [encoding/json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) { return t.Std().MarshalJSON() }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (t *Time) UnmarshalJSON(data []byte) error {
	var std time.Time
	if std.UnmarshalJSON(data) != nil {
		return codec.NotA[time.Time](data)
	}
	if year := std.UTC().Year(); year < 0 || year > 9999 { // it could not be written again
		return fmt.Errorf("the time %s is not within the years 0 to 9999 in UTC", data)
	}
	*t = TimeOf(std)
	return nil
}
