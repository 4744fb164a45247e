package tree

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A SQLite database is corrupt with another moment's log or journal beside it. So these companions are covered, or left
// alone, exactly when their database is.

const sqliteHeader = "SQLite format 3\x00"

// cutCompanion returns the name of the database that a file of this name would belong to.
func cutCompanion(name string) (database string, ok bool) {
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if database, ok := strings.CutSuffix(name, suffix); ok && isName(database) {
			return database, true
		}
	}
	return "", false
}

// databaseOf returns the name of the database that the entries, which share a name, are a companion of, or "".
func databaseOf(entries ...entry) string {
	database, ok := cutCompanion(entries[0].name)
	if !ok || slices.ContainsFunc(entries, entry.isFolder) {
		return ""
	}
	for _, e := range entries {
		// An encrypted database has no header, so it is asked for only where the name could be a person's choice.
		main, err := lookUp(e.folder, database)
		if err == nil && main.isFile() && (!strings.HasSuffix(e.name, "-journal") || main.size%512 == 0 || isDatabase(main)) {
			return database
		}
	}
	return ""
}

func isDatabase(e entry) bool {
	if e.fileSize() < int64(len(sqliteHeader)) {
		return false
	}
	h, err := e.pin()
	if err != nil {
		return false
	}
	defer h.close()
	f, err := h.open(unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer closeFile(f)
	header := make([]byte, len(sqliteHeader))
	return readPadded(f, header, 0) == nil && string(header) == sqliteHeader
}

// changesDatabase reports whether a difference between two entries is one in a database. Merely opening a database
// makes an empty log and rewrites the -shm file, so those do not count.
func changesDatabase(a, b entry) bool {
	if databaseOf(a, b) != "" {
		return !strings.HasSuffix(a.name, "-shm") && a.fileSize()+b.fileSize() > 0
	}
	return isDatabase(a) || isDatabase(b)
}

// mayChangeAtStop reports whether e is a large file that a database may write as it stops: one that has been written
// lately, or that has a SQLite log which is not empty.
func mayChangeAtStop(e entry) bool {
	if e.fileSize() < spanSize {
		return false
	}
	log, err := lookUp(e.folder, e.name+"-wal")
	return err == nil && log.fileSize() > 0 || time.Since(timeOf(e.mtime)) < time.Hour
}
