package api

import (
	"errors"
	"fmt"
)

// Code says what went wrong, in a word that scripts may rely on.
type Code string

// Codes of refused requests.
const (
	Invalid                Code = "invalid"
	Unauthenticated        Code = "unauthenticated"
	Forbidden              Code = "forbidden"
	NotFound               Code = "not_found"
	FleetRestartInProgress Code = "fleet_restart_in_progress"
	LeaseHeld              Code = "lease_held"
	LeaseForeign           Code = "lease_foreign"
	LeaseAbsent            Code = "lease_absent"
	NameTaken              Code = "name_taken"
	Halted                 Code = "halted"
	Draining               Code = "draining"
	NotCancellable         Code = "not_cancellable"
	NotPending             Code = "not_pending"
	NotRunning             Code = "not_running"
	OperatorNotConfirmed   Code = "operator_not_confirmed"
	HandoverMissing        Code = "handover_missing"
	HandoverEmpty          Code = "handover_empty"
	HandoverStale          Code = "handover_stale"
	RollAlreadyRunning     Code = "roll_already_running"
	WouldDeadlock          Code = "would_deadlock"
	TooLarge               Code = "too_large"
	TooMany                Code = "too_many"
	StoreUnavailable       Code = "store_unavailable"
	EngineUnavailable      Code = "engine_unavailable"
)

// Codes that an operation may also end with.
const (
	PullFailed       Code = "pull_failed"
	GateFailed       Code = "gate_failed"
	Busy             Code = "busy"
	DeliveryUnknown  Code = "delivery_unknown"
	CommandFailed    Code = "command_failed" // a prompt or reset command is missing or exited non-zero
	EngineRefused    Code = "engine_refused" // the engine answered, and said no
	CheckpointFailed Code = "checkpoint_failed"
	RestoreFailed    Code = "restore_failed"
	Cancelled        Code = "cancelled"
	Expired          Code = "expired"
	Internal         Code = "internal"
)

// Error is a failure with a code. Its message gives the cause and what to do next, and holds no secret.
type Error struct {
	Code      Code   `json:"code"`
	Message   string `json:"message"`
	Field     string `json:"field,omitempty"`     // the field at fault
	Operation string `json:"operation,omitempty"` // the operation that is in the way
	Holder    string `json:"holder,omitempty"`    // the owner of the lease that is in the way

	// Why is the cause in drover's own words, for a notice. The message may quote a registry, or the name of an agent's file.
	Why string `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Because sets Why.
func (e *Error) Because(why string) *Error {
	e.Why = why
	return e
}

// Errorf returns an Error with that code.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalidf returns an `invalid` Error whose message begins with the field's name.
func Invalidf(field, format string, args ...any) *Error {
	return &Error{Code: Invalid, Field: field, Message: field + ": " + fmt.Sprintf(format, args...)}
}

// CodeOf returns the code in err's chain: Internal if there is none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return Internal
}

// Problem is an Error on the wire, as RFC 9457 describes it.
type Problem struct {
	Type      string `json:"type"`
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Detail    string `json:"detail"`
	Code      Code   `json:"code"`
	Field     string `json:"field,omitempty"`
	Operation string `json:"operation,omitempty"`
	Holder    string `json:"holder,omitempty"`
}
