package damage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/stagebell/stagebell/internal/atomicfile"
)

// earlierName is the file, in a stream's folder, with its settings from before their last update.
const earlierName = "meta.earlier"

// KeepSettings must be called before a stream of a store is updated. The server replaces the settings and then their
// checksum, and if it is killed in between, it starts without the stream. The copy is what the old checksum vouches for.
func KeepSettings(dir, stream string) error {
	root := filepath.Join(dir, server.JetStreamStoreDir)
	accounts, err := readDir(root)
	for _, account := range accounts {
		if account.Type().IsRegular() {
			continue
		}
		folder := filepath.Join(root, account.Name(), streamsName, stream)
		if failure := replace(filepath.Join(folder, earlierName), filepath.Join(folder, server.JetStreamMetaFile)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func undoUpdate(dir string) error {
	return replace(filepath.Join(dir, server.JetStreamMetaFile), filepath.Join(dir, earlierName))
}

// replace gives a file the content of another, wholly or not at all.
func replace(path, with string) error {
	data, err := os.ReadFile(with)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, data)
}
