package cli

import (
	"strings"
	"testing"
)

func TestAFlagRefusesANumberThatWouldBeMisread(t *testing.T) {
	e, _ := scripted(t, nil)
	for line, cause := range map[string]string{
		"upgrade --parallel 010":       "leading zero",
		"rollback a --to 010":          "leading zero",
		"audit -n 1.000":               "between its thousands",
		"serve --keep-audit 1,000,000": "between its thousands",
		"ops -n 2k":                    "a whole number in digits",
		"busy --ttl 3.600s":            "between its thousands",
	} {
		e.run(t, strings.Fields(line)...).want(t, 2, cause)
	}
}

func TestAMisspeltVariableOfTheServerIsNamed(t *testing.T) {
	t.Setenv("DROVER_NOTIFI", "https://example.com")
	e, _ := scripted(t, nil)
	e.run(t, "serve", "--tls-cert", "a certificate with no key").want(t, 2, "DROVER_NOTIFI is set, and has no effect; did you mean DROVER_NOTIFY?")
}
