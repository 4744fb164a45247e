package web

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/drover/drover/internal/api"
)

// metrics reads its figures at each scrape, from the same calls as the API, so it costs nothing in between.
type metrics struct {
	server   *Server
	requests *prometheus.CounterVec
	registry func() *prometheus.Registry

	mu      sync.Mutex
	counted uint64 // the last audit entry that entries includes
	entries *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		server:   s,
		requests: counter("http_requests_total", "Requests that were answered.", "route", "status"),
		entries:  counter("audit_entries_total", "Audit entries since drover started.", "action", "outcome"),
		counted:  s.cfg.Audit.Head(),
	}
	m.registry = sync.OnceValue(func() *prometheus.Registry {
		registry := prometheus.NewRegistry()
		prometheus.WrapRegistererWithPrefix("drover_", registry).MustRegister(m, m.requests, m.entries,
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return registry
	})
	return m
}

func (m *metrics) count(route string, status int) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
}

func (m *metrics) write(_ *request, out *stream) error {
	if err := m.countEntries(); err != nil {
		return err
	}
	families, err := m.registry().Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(out, family); err != nil {
			return err
		}
	}
	return nil
}

func (m *metrics) countEntries() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		page, err := m.server.cfg.Audit.List(api.AuditQuery{After: m.counted, Limit: api.MaxPage})
		for _, e := range page.Items {
			m.entries.WithLabelValues(e.Action, e.Outcome).Inc()
			m.counted = e.Seq
		}
		if err != nil || page.Next == "" {
			return err
		}
	}
}

// Describe sends nothing: which series exist depends on the fleet.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect sends the gauges.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	cfg, status := m.server.cfg, m.server.currentStatus()
	gauge("build_info", "Always 1; the label holds the version.", 1, prometheus.Labels{"version": status.Version})
	gauge("engine_up", "Whether the Docker engine answers.", bit(status.Engine.OK), nil)
	gauge("store_up", "Whether the store can be written.", bit(status.Store.OK), nil)
	gauge("halted", "Whether the fleet is halted.", bit(status.Halted), nil)
	gauge("leases", "Live leases.", float64(cfg.Locks.Count()), nil)
	for _, receiver := range status.Notify {
		gauge("notify_up", "Whether the last delivery to a receiver worked.", bit(receiver.OK), prometheus.Labels{"receiver": receiver.Name})
	}
	if last := status.Backup.LastWhole; last != nil {
		gauge("backup_age_seconds", "The age of the last whole backup with data.", time.Since(*last).Seconds(), nil)
	}
	if status.Backup.Next != nil {
		gauge("backup_failing", "Whether the last scheduled backup failed.", bit(status.Backup.Error != ""), nil)
	}
	if run := status.LastRun; run != nil && run.FinishedAt != nil {
		gauge("last_run_success", "Whether the last fleet run succeeded.", bit(run.State == api.OpSucceeded), nil)
		gauge("last_run_timestamp_seconds", "When the last fleet run ended.", float64(run.FinishedAt.Unix()), nil)
	}
	inState := map[string]float64{}
	for _, a := range cfg.Supervisor.Agents.List() {
		inState[string(a.State)]++
		labels := prometheus.Labels{"agent": a.Name, "project": a.Project}
		gauge("agent_up", "Whether the agent runs and is not unhealthy.", bit(a.State == api.StateRunning), labels)
		gauge("agent_wanted", "Whether the agent should be running.", bit(a.Desired == api.StateRunning && a.State != api.StateCompleted), labels)
		gauge("agent_paused", "Whether a person has paused the agent's container.", bit(a.Paused), labels)
		gauge("agent_busy", "Whether the agent is in the middle of a task.", bit(a.Busy), labels)
		gauge("agent_drifted", "Whether an upgrade would replace the agent.", bit(a.Drift != nil), labels)
		gauge("agent_restarts", "Restarts after a crash or an unhealthy spell.", float64(a.Restarts), labels)
		if saved, _ := cfg.Supervisor.Checkpoints.List(a.Name); len(saved) > 0 { // it fails only if the agent has just been removed
			gauge("agent_checkpoint_bytes", "The size of the agent's checkpoints, or its group's, counting shared files once.", float64(api.BytesOnDisk(saved)), labels)
			gauge("agent_checkpoint_age_seconds", "The age of the agent's newest checkpoint.", time.Since(saved[0].CreatedAt).Seconds(), labels)
		}
		if u := a.Usage; u != nil && u.Current {
			for window, spent := range map[string]api.Spent{"1h": u.Hour, "24h": u.Day} {
				labels := prometheus.Labels{"agent": a.Name, "project": a.Project, "window": window}
				gauge("agent_model_tokens", "Tokens that the agent spent in the window.", float64(spent.Tokens), labels)
				gauge("agent_model_cached_tokens", "The part of those tokens that was cached.", float64(spent.CachedTokens), labels)
				gauge("agent_model_requests", "Requests that the agent made of its models in the window.", float64(spent.Requests), labels)
			}
			gauge("agent_model_context_tokens", "The input tokens of the agent's last inference.", float64(u.Context), labels)
		}
		if a.Attention != nil {
			labels["code"] = a.Attention.Code
			gauge("agent_attention", "1 while the agent needs a person; absent otherwise.", 1, labels)
		}
	}
	for _, state := range agentStates {
		gauge("agents", "Agents in each state.", inState[state], prometheus.Labels{"state": state})
	}
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
