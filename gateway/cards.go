package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/gateway/internal/form"
	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// cardsHeader marks the script's requests for the page that it has. It lists the runs with questions there, each as RUN.BASIS.
const cardsHeader = "Stagebell-Cards"

// answerForm is for what a run asks of a person.
type answerForm struct {
	form.Form
	Run   *schemas.Run
	Since schemas.Time
	// Question is the field that a suspended call asks for, and Approval is set if that is one.
	Question string
	Approval *form.Approval
	Next     string // where to go afterwards, if not to the run
	Who      string

	// Values are what to judge by, on the first of a run's cards. The others are Further.
	Values  []value
	Further bool
	// A card that is Beyond the most of one run is not shown, but a browser to which the run is Known may keep it.
	Beyond, Known bool
}

func newAnswerForm(run *schemas.Run, w schemas.Waiting, question string) *answerForm {
	f := &answerForm{Run: run, Since: w.Since, Question: question}
	f.Form = form.New(strings.Join([]string{"answer", run.ID, run.Basis, question}, "."), "/runs/"+run.ID+"/answer")
	f.Topic = strings.Join([]string{"answer", run.ID, question}, ".")
	return f
}

// asks reports whether a run itself, not a descendant, waits for this from a person.
func asks(run *schemas.Run, w schemas.Waiting) bool {
	return spec.Person(w.From) && w.Run == run.ID
}

// questionForm is for what a suspended call asks. Each has its own, since they come and go within a visit.
func questionForm(run *schemas.Run, w schemas.Waiting) *answerForm {
	f := newAnswerForm(run, w, w.Field)
	if w.Type == schemas.TypeApproval {
		f.Approval, f.Inputs = form.NewApproval(w)
		return f
	}
	in := form.NewInput(schemas.Field{Name: w.Field, Type: w.Type, Values: w.Values, Schema: string(w.Schema)}, true)
	in.Title, in.Question, in.Prose = "Answer for "+w.Agent, inert.Read(w.Label), !in.Short
	f.Inputs = []form.Input{in}
	return f
}

const keepsValue = "blank keeps its value"

// forms returns one for the fields of the run's state, if it asks for any, and one for each question of its calls.
func (d definitions) forms(ctx context.Context, run *schemas.Run) (forms []*answerForm, _ error) {
	var fields []schemas.Waiting
	for _, w := range run.Waiting {
		if asks(run, w) && w.Agent != "" {
			forms = append(forms, questionForm(run, w))
		} else if asks(run, w) {
			fields = append(fields, w)
		}
	}
	if fields == nil {
		return forms, nil
	}
	m, err := d.of(ctx, run)
	if err != nil {
		return nil, err
	}
	return slices.Insert(forms, 0, fieldsForm(run, m, fields)), nil
}

// fieldsForm also has the corrections, which the run takes but does not wait for.
func fieldsForm(run *schemas.Run, m *compiled.Machine, asked []schemas.Waiting) *answerForm {
	f, label := newAnswerForm(run, asked[0], ""), ""
	for _, w := range asked {
		field := m.Field(w.Field)
		in := form.NewInput(field.Field, !w.Optional)
		// A field with no label of its own has its description for one, or else the state's.
		if in.Prose = !in.Short && !field.Index; w.Label != label && w.Label != in.Description {
			in.Question, label = inert.Read(w.Label), w.Label
		}
		f.Inputs = append(f.Inputs, in)
	}
	for _, w := range run.Correctable {
		if w.Run == run.ID {
			in := form.NewInput(m.Field(w.Field).Field, false)
			in.Blank, in.Prose = keepsValue, true
			in.Suit(run.Context[w.Field])
			if present := run.Context[w.Field]; present != nil && in.Line() && !strings.ContainsFunc(codec.Text(present), shown.Unseen) {
				in.Kept = codec.Text(present)
			}
			f.Inputs = append(f.Inputs, in)
		}
	}
	return f
}

// cards returns a run's forms with what to judge by, which is not loaded again if the browser has it.
func (d definitions) cards(ctx context.Context, run *schemas.Run, has []string) ([]*answerForm, error) {
	forms, err := d.forms(ctx, run)
	known := slices.Contains(has, run.ID+"."+run.Basis)
	for i, f := range forms {
		f.Known, f.Further, f.Beyond = known, known || i > 0, i >= shownWaits
	}
	if len(forms) > 0 && !known {
		var values runValues
		values, err = d.site.values(ctx, run, valuesRoom)
		forms[0].Values = values.All()
	}
	return forms, err
}

// allCards leaves out a run that has gone, or whose values cannot be read, so that it hides no other.
func (d definitions) allCards(ctx context.Context, runs []*schemas.Run, has []string) (all []*answerForm, _ error) {
	for _, run := range runs {
		if cards, err := d.cards(ctx, run, has); err == nil {
			all = append(all, cards...)
		} else if !refused(err) {
			return nil, err
		}
	}
	return all, nil
}

// cardsOf returns what a request's [cardsHeader] lists.
func cardsOf(r *http.Request) []string {
	runs := strings.Fields(r.Header.Get(cardsHeader))
	return runs[:min(len(runs), mostRuns)]
}
