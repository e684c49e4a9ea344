package meshtest_test

import "testing"

func TestTheExample(t *testing.T) { testAnnouncement(t) }
