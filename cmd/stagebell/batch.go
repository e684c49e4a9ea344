package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/cmd/stagebell/internal/batch"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

type batchFlags struct {
	batch.Batch
	reading                           batch.Reading
	format, encoding, decimal, output string
	reuse                             bool
}

func (a *app) batchCommand() *cobra.Command {
	var f batchFlags
	cmd := a.remote(&cobra.Command{
		Use:   "batch MACHINE FILE",
		Short: "Start a run for each row of a file or file of a folder, and print the results in order",
		Long: `FILE is CSV, an Excel workbook, JSON Lines, a JSON array or plain lines; - is standard input. A column
or key sets the input field of its name, and those named input and thread are the run's own. A plain
line is the input. If FILE is a folder, each file in it goes to the machine's blob field.

Run ids follow from the rows, so the same command again repeats nothing: it collects what was done
and starts the rest. To run every row afresh, give a new --id. If the machine, or one that it
calls, has changed since a row was run, choose between that and --reuse.

The exit status is 1 if a row failed or was bad, and otherwise 3 if one waits for a person or an event.`,
		Example: `  stagebell batch triage tickets.csv --output triaged.csv
  stagebell batch triage tickets.csv --output triaged.csv --retry
  stagebell batch invoice scans --folders customer --columns supplier,total --output invoices.csv
  ls reports | stagebell batch digest - --format lines --id week-12`,
		Args: takes,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return a.completeFirst(definitionNames)(cmd, args, typed)
		},
		PreRunE: func(_ *cobra.Command, args []string) error { return f.check(args[1]) },
	}, func(ctx context.Context, c *client.Client, args []string) error {
		f.Client = c
		return a.batch(ctx, &f, args[0], args[1])
	})
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "", "`FORMAT` of FILE: csv, xlsx, json or lines (default: by its extension)")
	flags.StringVar(&f.reading.Sheet, "sheet", "", "`NAME` or number of a workbook's sheet (default: the first)")
	flags.StringVar(&f.encoding, "encoding", "", "`NAME` of its encoding, such as windows-1252 (default: UTF-8, or as its byte order mark says)")
	flags.StringVar(&f.decimal, "decimal", "", "decimal `MARK` of its numbers: point or comma (default: the one that fits each column)")
	flags.BoolVar(&f.reading.NoTotals, "no-totals", false, "run a row even if it is the sum of rows above it")
	flags.BoolVar(&f.reading.Carry, "carry", false, "copy columns that are no input field to the results")
	flags.StringSliceVar(&f.reading.Levels, "folders", nil, "`FIELDS` that the names of a file's folders set, outermost first, if FILE is a folder")
	flags.StringSliceVar(&f.reading.Results, "columns", nil, "`FIELDS` that get columns of their own in CSV results")
	flags.StringVar(&f.Label, "id", "", "`LABEL` that begins each run id; a new one runs every row afresh")
	flags.IntVar(&f.Window, "window", stageworker.DefaultConcurrency/2, "most rows under way at a time")
	flags.BoolVar(&f.reuse, "reuse", false, "keep the runs that began before the machine or one of its agents was changed")
	flags.BoolVar(&f.Retry, "retry", false, "take rows that failed last time on from where they failed; implies --reuse")
	flags.BoolVar(&f.Wait, "wait", false, "wait for rows that need a person or an event")
	flags.StringVarP(&f.output, "output", "o", "", "write the results to `PATH`: .csv, .tsv or .jsonl")
	return cmd
}

func (f *batchFlags) check(path string) error {
	r := &f.reading
	r.Format, r.Guessed = cmp.Or(batch.FormatNamed(f.format), batch.FormatOf(path)), f.format == ""
	r.Decimal = map[string]string{"point": ".", "comma": ","}[f.decimal]
	r.Encoding, _ = htmlindex.Get(f.encoding) // nil for none, and for one that is unknown
	info, err := os.Stat(path)
	if err == nil && info.IsDir() && path != "-" {
		r.Format = batch.Files
	}
	switch {
	case errors.Is(err, os.ErrNotExist) && path != "-":
		return asUsage(err)
	case r.Format == batch.Files && f.format+f.encoding != "":
		return usage("--format and --encoding are for a file of rows, and %s is a folder", path)
	case r.Format != batch.Files && r.Levels != nil:
		return usage("--folders is for a folder, and %s is none", batchName(path))
	case r.Format == batch.Files && f.output != "" && f.output != "-" && isInside(f.output, info):
		return usage("--output %s is in %s, and would be a row the next time: name a file outside it", f.output, path)
	case f.format != "" && batch.FormatNamed(f.format) == "":
		return usage("--format is %q: it must be csv, xlsx, json or lines", f.format)
	case r.Format == "":
		return usage("cannot tell the format of %s: give --format csv, xlsx, json or lines (save another kind of workbook as .xlsx first)", batchName(path))
	case f.encoding != "" && r.Encoding == nil:
		return usage("--encoding is %q: give a name as browsers know it, such as windows-1252, gbk, shift_jis, euc-kr or utf-16le", f.encoding)
	case f.encoding != "" && r.Format == batch.Workbook:
		return usage("--encoding is for text: a workbook names its own")
	case r.Sheet != "" && r.Format != batch.Workbook:
		return usage("--sheet is for a workbook, and %s is read as %s", batchName(path), r.Format)
	case batch.FormatOf(f.output) == batch.Workbook:
		return usage("--output cannot be a workbook: name a .csv file, which a spreadsheet opens")
	case f.decimal != "" && r.Decimal == "":
		return usage("--decimal is %q: it must be point or comma", f.decimal)
	case f.Window < 1 || f.Window > schemas.MaxConcurrency:
		return usage("--window is %d: it must be from 1 to %d", f.Window, schemas.MaxConcurrency)
	case len(f.Label) > batch.MaxLabelLength:
		return usage("--id is longer than %d characters", batch.MaxLabelLength)
	case f.Label != "":
		return asUsage(naming.Check("--id", f.Label))
	}
	return nil
}

// isInside reports whether a file, which need not exist, is in a folder at any depth.
func isInside(file string, folder os.FileInfo) bool {
	for dir, last := filepath.Dir(file), os.FileInfo(nil); ; dir += string(filepath.Separator) + ".." {
		info, err := os.Stat(dir)
		if err != nil || os.SameFile(info, last) {
			return false
		}
		if os.SameFile(info, folder) {
			return true
		}
		last = info
	}
}

func batchName(path string) string { return either(path == "-", "standard input", path) }

func (f *batchFlags) open(ctx context.Context, name, path string) (*batch.File, error) {
	source, err := f.Client.Source(ctx, name, 0)
	if err != nil {
		return nil, err
	}
	if f.reading.Callee, err = machine.Compile(source); err != nil {
		return nil, err
	}
	if err := f.reading.CheckResults(); err != nil {
		return nil, usage("--columns: %w", err)
	}
	in := os.Stdin
	if path != "-" {
		if in, err = os.Open(path); err != nil {
			return nil, asUsage(err)
		}
		defer in.Close()
		f.reading.Folder = either(f.reading.Format == batch.Files, path, filepath.Dir(path))
	}
	read, errRead := in.Stat()
	if written, err := os.Stat(f.output); err == nil && errRead == nil && os.SameFile(read, written) {
		return nil, usage("--output %s would overwrite the rows: name another file", f.output)
	}
	file, err := batch.Open(in, f.reading)
	if err != nil {
		return nil, usage("%s: %w", batchName(path), err)
	}
	return file, nil
}

func (f *batchFlags) checkRevisions(ctx context.Context, file *batch.File, path string) error {
	if f.reuse || f.Retry {
		return nil
	}
	err := f.CheckRevisions(ctx, file)
	if _, older := errors.AsType[*batch.RevisionError](err); older {
		return usage("%s: %w. Give --reuse to keep the older revision's results, or a new --id to run every row on the newest", batchName(path), err)
	}
	return err
}

func (a *app) batch(ctx context.Context, f *batchFlags, name, path string) error {
	file, err := f.open(ctx, name, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := f.checkRevisions(ctx, file, path); err != nil {
		return err
	}
	for _, note := range file.Notes {
		fmt.Fprintln(a.stderr, note)
	}
	format := batch.FormatOf(f.output)
	switch {
	case a.json:
		format = batch.JSONL
	case format != batch.JSONL && file.Table: // results are never plain lines
		format = batch.CSV
	}
	if format != batch.CSV && f.reading.Results != nil {
		return usage("--columns is for CSV, and these results are JSON Lines, which have every field under context: give --output a .csv file")
	}
	out, target, finish := a.stdout, os.Stdout, func() error { return nil }
	toFile := f.output != "" && f.output != "-"
	if toFile {
		if target, err = os.Create(f.output); err != nil {
			return usage("--output: %w", err)
		}
		out, finish = target, target.Close
	}
	if file.Marked && format == batch.CSV && isEmptyFile(target) {
		_, _ = target.WriteString(codec.ByteOrderMark) // or Excel misreads it; a fault shows with the results
	}
	progress := batch.NewProgress(os.Stderr, batchName(path), file.Rows, describeTally)
	f.Ended, f.Stalled = progress.Ended, progress.Stalled
	if a.atTerminal && !toFile {
		out = progress.Above(out)
	}
	var separator rune
	if strings.EqualFold(filepath.Ext(f.output), ".tsv") {
		separator = '\t'
	}
	ctx = a.signals(ctx).Drain
	err = cmp.Or(f.Run(ctx, file, batch.NewWriter(out, file, format, separator)), finish())
	return a.concludeBatch(f, progress.Close(), interrupted(ctx, err))
}

// isEmptyFile is false for a pipe or a terminal, whose reader has no use for a byte order mark.
func isEmptyFile(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

func describeTally(t batch.Tally) string {
	text := fmt.Sprintf("%d of %s", t.Done, count(t.Rows, "row"))
	add := func(n int, what string) { text += either(n > 0, fmt.Sprintf(", %d %s", n, what), "") }
	add(t.Failed, "failed")
	add(t.Invalid, "invalid")
	add(t.Waiting, "waiting")
	add(int(t.Usage.Tokens()), "tokens")
	return text + either(t.Usage.Cost > 0, ", cost "+codec.FormatCost(t.Usage.Cost), "")
}

func (a *app) concludeBatch(f *batchFlags, t batch.Tally, err error) error {
	say := func(when bool, text string) {
		if when {
			fmt.Fprintln(a.stderr, text)
		}
	}
	say(true, describeTally(t))
	if err != nil {
		say(true, "The runs that have started go on. The same command takes the batch up again.")
		return err
	}
	say(t.Earlier > 0, count(t.Earlier, "row")+" had ended before. To run every row afresh, give a new --id.")
	say(t.Failed > 0 && !f.Retry, "To take the failed rows on from where they failed, add --retry.")
	say(t.Invalid > 0, "Mend the invalid rows and give the same command: no other row is run again.")
	say(t.Waiting > 0, "Answer the waiting runs with `stagebell answer`; the same command then collects their results.")
	switch {
	case t.Failed+t.Invalid > 0:
		return exit{status: exitFailed}
	case t.Waiting > 0:
		return exit{status: exitParked}
	}
	return nil
}
