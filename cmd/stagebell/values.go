package main

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
)

// pairs reads NAME=VALUE arguments. A value may hold anything.
func pairs(what string, args []string) (map[string]string, error) {
	values := map[string]string{}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok || name == "" {
			return nil, usage("%s takes FIELD=VALUE, not %q", what, codec.Cut(arg, 40))
		}
		if _, twice := values[name]; twice {
			return nil, usage("%s gives field %s twice (a list takes a JSON array)", what, name)
		}
		values[name] = value
	}
	return values, nil
}

// fileFlags reads --file, and sees that only one argument takes standard input.
type fileFlags struct {
	paths []string
	// usedStdin is set once an argument has claimed standard input.
	usedStdin bool
}

func (f *fileFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.paths, "file", nil, "give a field a file's content, as `FIELD=PATH`; - is standard input")
}

// open leaves the files open until the process ends.
func (f *fileFlags) open() (map[string]io.Reader, error) {
	paths, err := pairs("--file", f.paths)
	if err != nil {
		return nil, err
	}
	files := map[string]io.Reader{}
	for field, path := range paths {
		if path == "-" {
			files[field], err = f.stdin()
		} else {
			files[field], err = os.Open(path)
		}
		if err != nil {
			return nil, usage("--file %s: %w", field, err)
		}
	}
	return files, nil
}

func (f *fileFlags) stdin() (io.Reader, error) {
	if f.usedStdin {
		return nil, usage("only one argument can be - for standard input")
	}
	f.usedStdin = true
	return os.Stdin, nil
}

// startFlags describes a run, for run and start.
type startFlags struct {
	fileFlags
	id, thread, priority string
	set                  []string
}

func (f *startFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.id, "id", "", "the run's `ID`; the same id is the same run")
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set an input field, as `FIELD=VALUE`")
	cmd.Flags().StringVar(&f.thread, "thread", "", "`LABEL` under which agents remember (default: the run's id)")
	cmd.Flags().StringVar(&f.priority, "priority", "", "`LEVEL` of its calls: low, normal or high (default: the machine's)")
	f.fileFlags.add(cmd)
}

// start takes the arguments that follow the machine: none, or the input.
func (f *startFlags) start(machine string, input []string) (start client.Start, err error) {
	start = client.Start{Machine: machine, ID: f.id, Thread: f.thread, Priority: schemas.Priority(f.priority), Input: strings.Join(input, "")}
	if err := naming.CheckPriority(f.priority); err != nil {
		return start, asUsage(err)
	}
	if f.id != "" {
		if err := naming.Check("run id", f.id); err != nil {
			return start, asUsage(err)
		}
	}
	if start.Text, err = pairs("--set", f.set); err != nil {
		return start, err
	}
	if start.Files, err = f.open(); err != nil || start.Input != "-" {
		return start, err
	}
	stdin, err := f.stdin()
	if err != nil {
		return start, err
	}
	// One byte more than fits lets the client refuse it.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), schemas.MaxValueBytes+1))
	start.Input = string(data)
	return start, err
}

// repairFlags are what retry and fork share.
type repairFlags struct {
	fileFlags
	set  []string
	wait bool
}

func (f *repairFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set any field first, as `FIELD=VALUE`; an empty value clears it")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait for the run to end, and print its result")
	f.fileFlags.add(cmd)
}

func (f *repairFlags) fields() (text map[string]string, files map[string]io.Reader, err error) {
	if text, err = pairs("--set", f.set); err == nil {
		files, err = f.open()
	}
	return text, files, err
}
