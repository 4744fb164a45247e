// Package sdktest tests the gateway with the providers' official Go SDKs as its clients. The provider is a mock
// on loopback, whose replies are made from the SDKs' own types; no real one is called. It is a module of its
// own, so that the SDKs stay out of drover's.
package sdktest
