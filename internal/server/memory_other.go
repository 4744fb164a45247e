//go:build !linux

package server

func unmapCode() {}
