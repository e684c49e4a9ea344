package spec

// What the machine of a plan-execute or supervisor entry and the worker of its model agree on.
const (
	// ModelSuffix, after the entry's name, names the agent that is its model: the machine's one function.
	ModelSuffix = "._model"

	// FieldTranscript is a blob with the model's conversation so far.
	FieldTranscript = "_transcript"
	// FieldFailure says why the last sub-agent to be called alone has failed, if it has.
	FieldFailure = "_failure"
	// FieldPlan lists the steps that are still to be carried out.
	FieldPlan = "_plan"

	// The states in which the model of a plan-execute entry is called.
	StatePlan    = "plan"
	StateExecute = "execute"
	StateAnswer  = "answer"
)
