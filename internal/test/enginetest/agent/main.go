// Command agent stands in for an AI agent in tests. Without arguments it runs as its environment says
// (see enginetest.Behaviour); with them, it is the few tools that a scratch image lacks.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// readyFile is on a tmpfs, so that it is no change to the container and does not outlive a run.
const readyFile = "/dev/agent-ready"

func main() {
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"run"}
	}
	if err := command(args[0], args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func command(name string, args []string) (err error) {
	rest := strings.Join(args, " ")
	switch name {
	case "run":
		return run()
	case "listen": // PORT [TEXT]: run, and answer each connection with TEXT or the host's name
		if err := listen(args[0], strings.Join(args[1:], " ")); err != nil {
			return err
		}
		return run()
	case "repeat": // CMD...: run, and keep two overlapping loops of CMD going
		go repeat(args)
		go repeat(args)
		return run()
	case "task": // LIMIT: say "begin", take a random time below LIMIT, say "end"
		fmt.Println("begin")
		time.Sleep(rand.N(duration(rest)))
		fmt.Println("end")
	case "dial": // HOST:PORT: print the answer
		return dial(rest)
	case "post": // VARIABLE PATH BODY: print the HTTP reply from below the URL in that variable
		return post(os.Getenv(args[0])+args[1], args[2])
	case "health":
		_, err = os.Stat(readyFile)
	case "sicken": // the health check fails until the next start
		err = os.Remove(readyFile)
	case "open": // the ports that open on demand
		err = signalMain(syscall.SIGQUIT)
	case "crash": // the main process exits 1
		err = signalMain(syscall.SIGHUP)
	case "echo":
		fmt.Println(rest)
	case "warn":
		fmt.Fprintln(os.Stderr, rest)
	case "env":
		fmt.Println(os.Getenv(rest))
	case "exit":
		exit(rest)
	case "sleep":
		time.Sleep(duration(rest))
	case "cat":
		return cat(rest)
	case "write":
		return write(args[0], args[1:])
	case "link": // TARGET PATH
		err = os.Symlink(args[0], args[1])
	case "test":
		_, err = os.Stat(rest)
	case "rm":
		err = os.RemoveAll(rest)
	default:
		err = errors.New("unknown command " + name)
	}
	return err
}

func run() error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if err := errors.Join(keepData(false), migrateCarelessly()); err != nil {
		return err
	}
	openPorts()
	ready := func() { _ = os.WriteFile(readyFile, nil, 0o666) } // a user other than root cannot, and is never ready
	if wait := duration(os.Getenv("AGENT_READY_AFTER")); wait > 0 {
		time.AfterFunc(wait, ready)
	} else {
		ready()
	}
	if line := os.Getenv("AGENT_OUTPUT"); line != "" {
		fmt.Println(line)
	}
	if code := os.Getenv("AGENT_EXIT"); code != "" {
		time.AfterFunc(duration(os.Getenv("AGENT_EXIT_AFTER")), func() { exit(code) })
	}
	if <-signals == syscall.SIGHUP {
		return errors.New("crashed")
	}
	time.Sleep(duration(os.Getenv("AGENT_STOP_TAKES")))
	if os.Getenv("AGENT_EXIT") != "" { // that exit could cut a write in half
		return nil
	}
	return keepData(true)
}

func repeat(args []string) {
	for {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		_ = cmd.Run() // its output tells
		time.Sleep(rand.N(300 * time.Millisecond))
	}
}

func signalMain(sig os.Signal) error {
	main, err := os.FindProcess(1)
	if err != nil {
		return err
	}
	return main.Signal(sig)
}

func listen(port, text string) error {
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = fmt.Fprintln(conn, cmp.Or(text, host))
			_ = conn.Close()
		}
	}()
	return nil
}

func dial(address string) error {
	conn, err := net.DialTimeout("tcp", address, 10*time.Second)
	if err == nil {
		_, err = io.Copy(os.Stdout, conn)
	}
	return err
}

// post does without net/http, which would make every test's image several times larger.
func post(url, body string) error {
	host, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	conn, err := net.DialTimeout("tcp", host+":80", 10*time.Second)
	if err == nil {
		_, err = fmt.Fprintf(conn, "POST /%s HTTP/1.0\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", path, host, len(body), body)
	}
	if err == nil {
		_, err = io.Copy(os.Stdout, conn)
	}
	return err
}

func cat(path string) (err error) {
	from := os.Stdin
	if path != "" {
		from, err = os.Open(path)
	}
	if err == nil {
		_, err = io.Copy(os.Stdout, from)
	}
	return err
}

func write(path string, words []string) (err error) {
	text := []byte(strings.Join(words, " "))
	if len(words) == 0 {
		text, err = io.ReadAll(os.Stdin)
	}
	return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, text, 0o666))
}

func exit(code string) {
	n, _ := strconv.Atoi(code)
	os.Exit(n)
}

func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text)
	return d
}
