package expr

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
	_ "time/tzdata" // a named time zone must work on a host that has no zone files

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"

	"github.com/stagebell/stagebell/schemas"
)

// Limits of one expression. CEL's checker takes more than linear time in its operations and its depth.
const (
	maxSourceBytes = 100_000
	maxOperations  = 1_000
	maxNesting     = 100
)

// splitFunction stands for split(key, salt). Under its own name, a key whose type is known only at run
// time would reach text.split(separator).
const splitFunction = "@split"

// These read text as JSON, and as a URL-encoded form.
const jsonFunction, formFunction = "json", "form"

// sortByFunction is what the macro sortBy calls.
const sortByFunction = "@sortByAssociatedKeys"

var (
	blobType = types.NewObjectType("stagebell.blob")
	listType = types.NewListType(types.DynType)
	mapType  = types.NewMapType(types.StringType, types.DynType)

	visitsType = types.NewMapType(types.StringType, types.IntType)
	errorType  = types.NewMapType(types.StringType, types.StringType)
	emptyType  = types.NewMapType(types.DynType, types.DynType)

	fieldTypes = map[schemas.Type]*types.Type{
		schemas.TypeString: types.StringType, schemas.TypeEnum: types.StringType, schemas.TypeBool: types.BoolType,
		schemas.TypeInt: types.IntType, schemas.TypeNumber: types.DoubleType, schemas.TypeList: listType,
		schemas.TypeMap: mapType, schemas.TypeBlob: blobType,
	}
)

// standIn is the name of the variable that the checker sees in place of a read of the given type.
func standIn(t *types.Type) string { return "@" + t.String() }

type library struct {
	env       *cel.Env
	bindings  map[string]*functions.Overload // by overload id, and by function name
	functions []string                       // that a user can name
}

// celLibrary pins each extension's version: a stored definition must not change its meaning with cel-go's.
var celLibrary = sync.OnceValue(func() *library {
	options := []cel.EnvOption{
		cel.CustomTypeProvider(blobProvider{must(types.NewRegistry())}),
		cel.CrossTypeNumericComparisons(true),
		cel.EnableIdentifierEscapeSyntax(),
		cel.ParserRecursionLimit(maxNesting),
		ext.Strings(ext.StringsVersion(5), ext.StringsMaxPrecision(100)),
		ext.Lists(ext.ListsVersion(2), ext.ListsMaxRangeSize(maxWork/itemCost)),
		ext.Math(ext.MathVersion(2)),
		cel.Function(splitFunction,
			cel.Overload("split_string", []*cel.Type{cel.StringType, cel.StringType}, cel.DoubleType, cel.BinaryBinding(split)),
			cel.Overload("split_int", []*cel.Type{cel.IntType, cel.StringType}, cel.DoubleType, cel.BinaryBinding(split))),
		cel.Function(jsonFunction, cel.Overload("json_string", []*cel.Type{cel.StringType}, cel.DynType,
			cel.UnaryBinding(func(ref.Val) ref.Val { return types.NoSuchOverloadErr() }))), // see parseJSON
		cel.Function(formFunction, cel.Overload("form_string", []*cel.Type{cel.StringType}, mapType,
			cel.UnaryBinding(func(ref.Val) ref.Val { return types.NoSuchOverloadErr() }))), // see parseForm
		cel.Function(overloads.TypeConvertTimestamp, cel.Overload("double_to_timestamp", []*cel.Type{cel.DoubleType}, cel.TimestampType,
			cel.UnaryBinding(func(ref.Val) ref.Val { return types.NoSuchOverloadErr() }))), // see toTimestamp
	}
	options = append(options, mixedArithmetic()...)
	for _, t := range []*types.Type{
		types.StringType, types.BoolType, types.IntType, types.DoubleType, types.TimestampType, types.DynType,
		listType, mapType, blobType, visitsType, errorType, emptyType,
	} {
		options = append(options, cel.Variable(standIn(t), t))
	}
	l := &library{
		env:       must(cel.NewEnv(options...)),
		bindings:  map[string]*functions.Overload{},
		functions: []string{"has", "all", "exists", "exists_one", "map", "filter", "sortBy", "math.least", "math.greatest"},
	}
	for name, function := range l.env.Functions() {
		for _, binding := range must(function.Bindings()) {
			l.bindings[binding.Operator] = binding
		}
		if name[0] >= 'a' && name[0] <= 'z' {
			l.functions = append(l.functions, name)
		}
	}
	return l
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("expr: cannot set up CEL: %v", err))
	}
	return v
}

// split must never change, or running experiments would move their users. An int counts as its digits.
func split(key, salt ref.Val) ref.Val {
	text := salt.(types.String)
	data := append(binary.BigEndian.AppendUint64(nil, uint64(len(text))), text...)
	sum := sha256.Sum256(append(data, key.ConvertToType(types.StringType).(types.String)...))
	return types.Double(binary.BigEndian.Uint64(sum[:])>>11) / (1 << 53)
}

// blobProvider gives blobs a type of their own. As a map, size(context.file) would pass the check and be 2.
type blobProvider struct{ types.Provider }

func (p blobProvider) FindStructType(name string) (*types.Type, bool) {
	if name == blobType.TypeName() {
		return types.NewTypeTypeWithParam(blobType), true
	}
	return p.Provider.FindStructType(name)
}

func (p blobProvider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if name != blobType.TypeName() {
		return p.Provider.FindStructFieldType(name, field)
	}
	t, ok := map[string]*types.Type{"ref": types.StringType, "size": types.IntType, "name": types.StringType, "mediaType": types.StringType}[field]
	return &types.FieldType{Type: t}, ok
}
