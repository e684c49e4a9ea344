package topology

import (
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/subjects"
)

// TriggerStream holds the messages that have come for triggers, until they have been dealt with.
func TriggerStream(n subjects.Namespace) string { return string(n) + "_TRIGGERS" }

// EarlyStream holds the answers among them that have come before their runs.
func EarlyStream(n subjects.Namespace) string { return string(n) + "_EARLY" }

// ChoiceStream holds the runs that are about to be answered. It is apart, so that there is room for the choices that
// a full [TriggerStream] is emptied with.
func ChoiceStream(n subjects.Namespace) string { return string(n) + "_CHOICES" }

// ReceiptStream holds the keys of the messages that have been dealt with.
func ReceiptStream(n subjects.Namespace) string { return string(n) + "_RECEIPTS" }

// Trigger is any subject of those four streams.
func Trigger(n subjects.Namespace, rest string) string { return string(n) + ".trigger." + rest }

// Arrived holds the messages for one machine's triggers.
func Arrived(n subjects.Namespace, machine string) string {
	return Trigger(n, "in."+naming.Escape(machine))
}

// Chosen holds the runs of one machine that are about to be answered.
func Chosen(n subjects.Namespace, machine string) string {
	return Trigger(n, "chosen."+naming.Escape(machine))
}

// Early holds the answers that wait for a run of one machine.
func Early(n subjects.Namespace, machine string) string {
	return Trigger(n, "early."+naming.Escape(machine))
}

// Receipts is the one subject of all receipts, since a server slows down with every subject that it holds.
func Receipts(n subjects.Namespace) string { return Trigger(n, "receipts") }
