package tree

import (
	"errors"
	"slices"
	"syscall"
	"time"
)

// The client and the worker are the same binary. They speak gob, which unlike JSON keeps names that are not UTF-8.

type verb string

const (
	verbCancel      verb = "cancel"
	verbEstimate    verb = "estimate"
	verbFirstPass   verb = "first pass"
	verbSecondPass  verb = "second pass"
	verbCommit      verb = "commit"
	verbDiscard     verb = "discard"
	verbSave        verb = "save"
	verbRestore     verb = "restore"
	verbDiff        verb = "diff"
	verbExport      verb = "export"
	verbRemove      verb = "remove"
	verbSweep       verb = "sweep"
	verbFillSums    verb = "fill sums"
	verbVerify      verb = "verify"
	verbImport      verb = "import"
	verbImportPiece verb = "import piece"
	verbPack        verb = "pack"
	verbFill        verb = "fill"
	verbSync        verb = "sync"
	verbLastWrite   verb = "last write"

	verbChangedSince verb = "changed since"
)

// request is one call, or the cancellation of the call with the same number.
type request struct {
	Number  uint64
	Since   time.Time `json:",omitzero"`
	Verb    verb
	Dir     string
	ID      string
	Info    Info
	Save    SaveRequest
	Restore RestoreRequest
	Diff    DiffRequest
	Import  ImportRequest
	Pack    PackRequest
	Fill    FillRequest
	Piece   []byte
	Mounts  []Mount
}

// reply is a progress report, a piece of an export, or, with Last, a call's result.
type reply struct {
	Progress *Progress
	Data     []byte

	Last     bool
	Err      *workerError
	Manifest Manifest
	Restore  RestoreResult
	Diff     DiffResult
	Verify   VerifyResult
	Estimate Estimate
	Time     time.Time
}

var typedErrors = []error{ErrNoRoom, ErrTooLarge, ErrTooDeep, ErrNotFound, ErrReplaced, ErrExists, ErrBadArchive, ErrDamaged}

// workerError is an error on its way from the worker to the client.
type workerError struct {
	Message string
	Type    int // an index into typedErrors, or -1
}

func newWorkerError(err error) *workerError {
	if err == nil {
		return nil
	}
	message := err.Error()
	if isDiskFull(err) {
		err = ErrNoRoom
	}
	return &workerError{message, slices.IndexFunc(typedErrors, func(typed error) bool { return errors.Is(err, typed) })}
}

func isNoRoom(err error) bool { return isDiskFull(err) || errors.Is(err, ErrNoRoom) }

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (e *workerError) Error() string { return e.Message }

func (e *workerError) Is(target error) bool {
	return e.Type >= 0 && e.Type == slices.Index(typedErrors, target)
}
