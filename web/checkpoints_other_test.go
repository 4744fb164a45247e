//go:build !linux

package web

func (s *site) addKeeper(string) string {
	s.t.Skip("the checkpoint worker runs only on Linux")
	return ""
}
