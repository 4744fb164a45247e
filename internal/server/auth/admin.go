package auth

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const adminName = "admin"

// EnsureAdmin makes the first admin token and writes it to tokenFile. Once there is an admin token
// it does nothing, so an owner may delete the file.
func (s *Service) EnsureAdmin(tokenFile string) error {
	if len(s.admins()) > 0 {
		return nil
	}
	_, err := s.replaceAdmin(adminName, tokenFile, "created")
	return err
}

// ResetAdmin replaces the token named admin, and writes the new one to tokenFile.
func (s *Service) ResetAdmin(tokenFile string) (token string, err error) {
	return s.replaceAdmin(adminName, tokenFile, "reset")
}

// AddAdmin writes a further admin token to tokenFile, unless that holds a token which works. It replaces no other.
func (s *Service) AddAdmin(tokenFile string) error {
	text, _ := os.ReadFile(tokenFile) // a new host has none
	if _, works := s.Bearer(strings.TrimSpace(string(text))); works {
		return nil
	}
	_, err := s.replaceAdmin(adminName+"-restored-"+time.Now().UTC().Format("20060102-150405"), tokenFile, "created")
	return err
}

// replaceAdmin writes the file first: in the other order, a crash in between would leave a store
// whose only admin token nobody knows.
func (s *Service) replaceAdmin(name, tokenFile, outcome string) (string, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	c, secret := mint(kindToken, name, api.Admin)
	if err := writeSecret(tokenFile, secret); err != nil {
		return "", fmt.Errorf("writing the admin token: %w", err)
	}
	err := s.db.Update(func(tx *store.Tx) error {
		if err := s.drop(tx, s.credentialsOf(name)...); err != nil {
			return err
		}
		if err := s.add(tx, c); err != nil {
			return err
		}
		return s.record(tx, api.System, outcome, c)
	})
	if err != nil {
		return "", fmt.Errorf("storing the admin token: %w", err)
	}
	return secret, nil
}

// writeSecret replaces path in one step with a file of mode 0600, whatever mode the old one had.
func writeSecret(path, secret string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close() //nolint:errcheck // read-only
	f, err := os.CreateTemp(dir.Name(), ".token-*")
	if err != nil {
		return err
	}
	_, err = f.WriteString(secret + "\n")
	err = errors.Join(err, giveToOwner(dir, f), f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return dir.Sync()
}

// giveToOwner lets a service's own user read a token that root reset for it.
func giveToOwner(dir, f *os.File) error {
	info, err := dir.Stat()
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	_ = f.Chown(int(owner.Uid), int(owner.Gid)) // root in a container may lack the right, and the token works anyway
	return nil
}
