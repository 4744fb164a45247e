package layer_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/supervisor/internal/sim"
)

const login = "/home/agent/.login"

// fileIn returns what a container has at a path, or "none".
func fileIn(w *sim.World, agent, path string) string {
	file, err := w.Fake.Client(func(_ string, do func() error) error { return do() }).ReadFile(w.T.Context(), w.Container(agent).ID, path, 1<<20)
	if err != nil {
		return "none"
	}
	return string(file.Data)
}

func export(w *sim.World, agent, id string) []byte {
	w.T.Helper()
	var out bytes.Buffer
	sim.Expect(w.T, "the export", w.Checkpoints.Export(w.T.Context(), sim.Admin, agent, id, &out), nil)
	return out.Bytes()
}

// keptIn returns the files outside volumes in the exports of all an agent's checkpoints, newest first, as "PATH=TEXT".
func keptIn(w *sim.World, agent string) string {
	var files []string
	for _, c := range sim.Must(w.Checkpoints.List(agent)) {
		if c.OutsideFiles == 0 {
			continue
		}
		archive := tar.NewReader(bytes.NewReader(export(w, agent, c.ID)))
		for h, err := archive.Next(); err != io.EOF; h, err = archive.Next() {
			sim.Expect(w.T, "reading the export", err, nil)
			if path, outside := strings.CutPrefix(h.Name, c.ID+"/outside/"); outside && h.Typeflag == tar.TypeReg {
				files = append(files, "/"+path+"="+string(sim.Must(io.ReadAll(archive))))
			}
		}
	}
	return strings.Join(files, " ")
}

func upgrade(w *sim.World) api.Operation {
	w.T.Helper()
	w.Fake.Build(sim.Image, sim.Good)
	return w.Succeed(w.Upgrade())
}

func newest(w *sim.World, agent string) string { return sim.Must(w.Checkpoints.List(agent))[0].ID }

func notesOf(op api.Operation) string { return strings.Join(op.Result.Notes, "\n") }

func TestAnAgentWithNoVolumeGetsItsFilesBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		for _, path := range []string{login, "/tmp/work", "/home/agent/.cache/model", "/app/__pycache__/a.pyc", "/app/db.sock"} {
			w.Fake.WriteFile("ann", path, "one")
		}
		w.Before("Diff", func() { sim.Expect(t, "the new container runs during the copy", w.Runs("ann"), true) })
		op := upgrade(w)
		sim.ExpectText(t, sim.NotesOf(op, "ann"), "kept in the checkpoint "+newest(w, "ann")+": "+login)
		sim.Expect(t, "what is kept", keptIn(w, "ann"), login+"=one")
		sim.Expect(t, "the new container's", fileIn(w, "ann", login), "none")

		w.Fake.WriteFile("ann", login, "two")
		dry := w.Succeed(w.Agents.Act(sim.Admin, api.KindRollback, "ann", api.ActRequest{Data: true, DryRun: true}))
		sim.ExpectText(t, notesOf(dry), "would be put back", "would be kept in a checkpoint")
		sim.ExpectText(t, notesOf(w.Succeed(w.RollBackWithData("ann"))), "were put back", login)
		sim.Expect(t, "after the rollback", fileIn(w, "ann", login), "one")

		w.Succeed(w.Restore("ann", newest(w, "ann")))
		sim.Expect(t, "after undoing that", fileIn(w, "ann", login), "two")
	})
}

func TestTheFilesArePartOfTheChangesCheckpoint(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		w.Deploy(sim.Service("ann", sim.DiaryVolumes("ann")), sim.Service("bob", sim.DiaryVolumes("bob")))
		write := func(text string) {
			for _, path := range []string{login, "/app/notes", "/data/rows"} {
				w.Fake.WriteFile("ann", path, text)
			}
		}
		all := func(agent string) string {
			return fileIn(w, agent, login) + " " + fileIn(w, agent, "/app/notes") + " " + fileIn(w, agent, "/data/rows")
		}
		write("one")
		id := sim.RowOf(upgrade(w), "ann").Checkpoint
		sim.Expect(t, "the checkpoints", len(sim.Must(w.Checkpoints.List("ann"))), 1)
		write("two")

		w.Succeed(w.Restore("ann", id, login))
		sim.Expect(t, "with one path outside", all("ann"), "one none two")
		w.Succeed(w.Restore("ann", id, "/app", "/data/rows"))
		sim.Expect(t, "with one of each", all("ann"), "none one one")
		write("three")
		w.Succeed(w.RollBackWithData("ann"))
		sim.Expect(t, "after the rollback", all("ann"), "one one one")

		archive := export(w, "ann", id)
		sim.Expect(t, "the removal", w.Checkpoints.Delete(t.Context(), sim.Admin, "bob", newest(w, "bob")), nil)
		for _, bad := range [][]byte{archive[:len(archive)-2048], bytes.ReplaceAll(archive, []byte("one\x00"), []byte("0ne\x00"))} {
			sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Checkpoints.Import(t.Context(), sim.Admin, "bob", bytes.NewReader(bad))))
			sim.Expect(t, "what a bad import leaves", len(sim.Must(w.Checkpoints.List("bob"))), 0)
		}
		sim.Must(w.Checkpoints.Import(t.Context(), sim.Admin, "bob", bytes.NewReader(archive)))
		w.Succeed(w.Restore("bob", id))
		sim.Expect(t, "on another agent", all("bob"), "one one one")
		sim.Expect(t, "the removal", w.Checkpoints.Delete(t.Context(), sim.Admin, "bob", id), nil)
		sim.Expect(t, "what it leaves", keptIn(w, "bob"), "")
	})
}

func TestEveryReplacementKeepsTheFiles(t *testing.T) {
	for name, replace := range map[string]func(w *sim.World){
		"a change of settings": func(w *sim.World) {
			w.Succeed(w.Apply(sim.Service("ann", sim.Environment("other"))))
			w.Succeed(w.RollBackWithData("ann"))
			sim.Expect(w.T, "after the rollback", fileIn(w, "ann", login), "one")
		},
		"a repair": func(w *sim.World) {
			old := w.Container("ann").ID
			w.Fake.Disconnect("ann", w.Container("ann").Networks[0])
			sim.Pass(10 * time.Minute)
			sim.Expect(w.T, "it is replaced", w.Container("ann").ID != old, true)
		},
		"an upgrade that meets an outage of the engine": func(w *sim.World) {
			w.Before("Archive", func() {
				w.Fake.Down()
				time.AfterFunc(5*time.Second, w.Fake.Up)
			})
			upgrade(w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Deploy(sim.Service("ann"))
				w.Fake.WriteFile("ann", login, "one")
				replace(w)
				sim.Expect(t, "what is kept", keptIn(w, "ann"), login+"=one")
			})
		})
	}
}

func TestATakeoversFilesStayAndRetentionDropsOthers(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Fake.Build(sim.Image, sim.Good)
		w.DockerRun("ann")
		w.Fake.WriteFile("ann", "/login", "taken")
		w.Succeed(w.TakeOver(sim.Service("ann")))
		taken := newest(w, "ann")
		for i := range 5 {
			w.Fake.WriteFile("ann", "/login", fmt.Sprint(i))
			upgrade(w)
		}
		sim.Expect(t, "what is kept", keptIn(w, "ann"), "/login=4 /login=3 /login=2 /login=taken")

		for range 4 { // repairs do not push out what a rollback needs
			w.Fake.WriteFile("ann", "/login", "repaired")
			w.Fake.Disconnect("ann", w.Container("ann").Networks[0])
			sim.Pass(time.Hour)
		}
		sim.Expect(t, "what is kept", keptIn(w, "ann"), strings.Repeat("/login=repaired ", 3)+"/login=4 /login=taken")
		sim.ExpectText(t, w.FailureOf(w.Restore("ann", taken, "/absent")), "/absent is not in the checkpoint")
		w.Succeed(w.Restore("ann", taken))
		sim.Expect(t, "after the restore", fileIn(w, "ann", "/login"), "taken")
	})
}

func TestAFailedContainersFilesAreKeptApart(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.WriteFile("ann", login, "old")
		w.Fake.Build(sim.Image, sim.Broken)
		w.Instead("Start", 1, func(do func() error) error {
			w.Fake.WriteFile("ann", login, "failed")
			return do()
		})
		sim.ExpectText(t, sim.NotesOf(w.Ended(w.Upgrade()), "ann"), "the container that was given up", login)
		sim.Expect(t, "the old container's", fileIn(w, "ann", login), "old")
		upgrade(w)
		w.Succeed(w.RollBackWithData("ann"))
		sim.Expect(t, "after a rollback", fileIn(w, "ann", login), "old")
		sim.Expect(t, "what is kept", keptIn(w, "ann"), login+"=old "+login+"=failed")
	})
}

func TestTheSettingsSayWhatIsKept(t *testing.T) {
	for settings, want := range map[string]string{
		`"checkpoint": false`:                        "",
		`"checkpoint": {"exclude": ["big", "usr/"]}`: "/a/small=1 /z=3",
		`"checkpoint": {"max_size": "1MB"}`:          "/a/small=1 /z=3 /usr/tool=4",
	} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Deploy(sim.Service("ann", sim.XDrover(settings)))
			for path, text := range map[string]string{"/a/big": strings.Repeat("2", 3<<20), "/a/small": "1", "/z": "3", "/usr/tool": "4"} {
				w.Fake.WriteFile("ann", path, text)
			}
			notes := sim.NotesOf(upgrade(w), "ann")
			sim.Expect(t, settings, keptIn(w, "ann"), want)
			sim.Expect(t, "the large file is named as lost", strings.Contains(notes, "raise `checkpoint.max_size`: /a/big"), strings.Contains(settings, "max_size"))
		})
	}
}

func TestAFailedContainersFilesAreKeptThoughThatIsSlow(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.Build(sim.Image, sim.Broken)
		w.Before("Diff", func() {
			w.Fake.WriteFile("ann.drover-new", login, "one")
			time.Sleep(time.Minute)
		})
		sim.Expect(t, "the run", sim.Outcomes(w.Ended(w.Upgrade())), "ann rolled_back")
		sim.Expect(t, "what is kept", keptIn(w, "ann"), login+"=one")
	})
}

func TestFailingToKeepThemHoldsNothingBackAndIsSaid(t *testing.T) {
	for cause, spoil := range map[string]func(w *sim.World){
		"not a directory": func(w *sim.World) {
			sim.Expect(w.T, "blocking the folder", errors.Join(os.MkdirAll(w.Folder("ann"), 0o700), os.WriteFile(w.Folder("ann")+"/outside", nil, 0o600)), nil)
		},
		"no space left":  func(w *sim.World) { w.Failing("Archive", engine.Refused("no space left on device")) },
		"did not answer": func(w *sim.World) { w.Failing("Diff", engine.ErrUnknown) },
	} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			w.Deploy(sim.Service("ann"))
			w.Fake.WriteFile("ann", login, "one")
			spoil(w)
			sim.ExpectText(t, notesOf(upgrade(w)), "ann had outside its volumes could not be kept", cause)
			sim.Expect(t, "the audit trail", w.Audited("ann", api.ActionData), api.DataNotKept)
		})
	}
}

func TestNothingIsPutBackIntoAMountOrOverASession(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.KeepData()
		claw := sim.XDrover(`"preset": "picoclaw"`)
		const session = "/root/.picoclaw/auth.json"
		w.Deploy(sim.Service("ann", claw))
		for _, path := range []string{login, session, "/data/rows"} {
			w.Fake.WriteFile("ann", path, "one")
		}
		w.Succeed(w.Apply(sim.Service("ann", claw, sim.DiaryVolumes("ann"))))
		w.Fake.WriteFile("ann", "/data/rows", "live")
		id := newest(w, "ann")
		sim.ExpectText(t, notesOf(w.Succeed(w.Restore("ann", id))), "now has a mount there", "has them: /data/rows", id+": "+login)
		sim.Expect(t, "the files", fileIn(w, "ann", login)+" "+fileIn(w, "ann", session)+" "+fileIn(w, "ann", "/data/rows"), "one none live")
		w.Succeed(w.Restore("ann", id, session))
		sim.Expect(t, "a session that a person names", fileIn(w, "ann", session), "one")
	})
}

func TestDamagedFilesAreFoundBeforeAnythingStops(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		w.Fake.WriteFile("ann", login, "secret")
		upgrade(w)
		id := newest(w, "ann")
		sim.Expect(t, "the damage before", sim.Must(w.Checkpoints.Verify(t.Context(), "ann", id)).Damaged, 0)
		path := filepath.Join(w.Folder("ann"), "outside", id, "files.tar")
		sim.Expect(t, "spoiling it", os.WriteFile(path, bytes.Replace(sim.Must(os.ReadFile(path)), []byte("secret"), []byte("s3cret"), 1), 0o600), nil)
		sim.Expect(t, "the damage", sim.Must(w.Checkpoints.Verify(t.Context(), "ann", id)).Damaged, 1)
		defer w.Untouched("ann")()
		sim.ExpectText(t, w.FailureOf(w.RollBackWithData("ann")), "do not match their checksum")
	})
}

func TestAnImportTakesOnlyAPlainTree(t *testing.T) {
	const id = "20260101-000000-abcd"
	link := tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "/data"}
	sim.Run(t, func(t *testing.T, w *sim.World) {
		w.Deploy(sim.Service("ann"))
		for _, entries := range [][]tar.Header{
			{{Name: "../b"}}, {{Name: "a/b"}}, {link, {Name: "a/b"}}, {{Name: "a/"}, link},
			{{Name: "a", Typeflag: tar.TypeLink, Linkname: "/etc/shadow"}}, {{Name: "a", Typeflag: tar.TypeChar}},
		} {
			var out bytes.Buffer
			archive := tar.NewWriter(&out)
			err := errors.Join(archive.WriteHeader(&tar.Header{Name: id + "/outside.json", Size: 2}), sim.ErrOf(archive.Write([]byte("{}"))))
			for _, h := range entries {
				h.Name = id + "/outside/" + h.Name
				err = errors.Join(err, archive.WriteHeader(&h))
			}
			sim.Expect(t, "writing it", errors.Join(err, archive.Close()), nil)
			sim.ExpectText(t, sim.ExpectRefusal(t, api.Invalid, sim.ErrOf(w.Checkpoints.Import(t.Context(), sim.Admin, "ann", &out))), "out of place")
		}
		sim.Expect(t, "what is left", len(sim.Must(os.ReadDir(filepath.Join(w.Folder("ann"), "outside")))), 0)
	})
}

func TestAGroupsRollbackPutsBackTheFilesOfAMemberWithNoVolume(t *testing.T) {
	for _, asked := range []string{"app", "worker"} {
		sim.RunWithStack(t, func(t *testing.T, w *sim.Stack) {
			w.Fake.WriteFile("worker", login, "one")
			w.Ship(sim.Good)
			id := sim.RowOf(w.Succeed(w.Upgrade()), "worker").Checkpoint
			sim.Expect(t, "what is kept", newest(w.World, "worker")+" "+keptIn(w.World, "worker"), id+" "+login+"=one")
			w.Succeed(w.RollBackWithData(asked))
			sim.Expect(t, "after the rollback of "+asked, fileIn(w.World, "worker", login), "one")
			sim.Expect(t, "the table is new", strings.Contains(w.Table(), "v2 "), false)
		})
	}
}

func TestCutAnywhereTheFilesAreKeptOnce(t *testing.T) {
	sim.CutEverywhere(t, api.KindRollback, func(t *testing.T, w *sim.World, _ sim.Cut) (sim.Request, sim.Check) {
		w.Deploy(sim.Service("ann"))
		w.Fake.WriteFile("ann", login, "one")
		upgrade(w)
		w.Fake.WriteFile("ann", login, "two")
		return func() (api.Operation, error) { return w.RollBackWithData("ann") }, func(op api.Operation, admitted bool) {
			if op.State != api.OpSucceeded {
				sim.Expect(t, "the present files", fileIn(w, "ann", login), "two")
				return
			}
			sim.Expect(t, "the files put back", fileIn(w, "ann", login), "one")
			sim.Expect(t, "the copies of what that replaced", strings.Count(keptIn(w, "ann"), "=two"), 1)
		}
	})
}
