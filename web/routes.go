package web

import (
	"net/http"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

// route is one line of the API. The router, the role checks and the OpenAPI document are all made from it.
type route struct {
	pattern string // the method and the path
	who     access
	action  string // the action of the audit entry that records a refusal; empty for a read
	summary string
	endpoint
}

func (rt route) method() string { return strings.Fields(rt.pattern)[0] }
func (rt route) path() string   { return strings.Fields(rt.pattern)[1] }

// access says who may call a route.
type access struct {
	least  api.Role // the lowest role that a user needs; empty if no user may
	agents bool     // any agent may; the supervisor or the locks then decide what it can act on
	self   bool     // the agent that the path names may
	open   bool     // it needs no token
}

var (
	anyone          = access{open: true}
	viewer          = access{least: api.Viewer}
	operator        = access{least: api.Operator}
	admin           = access{least: api.Admin}
	self            = access{self: true}
	viewerOrSelf    = access{least: api.Viewer, self: true}
	operatorOrSelf  = access{least: api.Operator, self: true}
	viewerOrAgent   = access{least: api.Viewer, agents: true}
	operatorOrAgent = access{least: api.Operator, agents: true}
)

// Audit actions that appear only in the entries of refused requests.
const (
	actionRead      = "read"
	actionBusy      = "busy"
	actionIdle      = "idle"
	actionAlert     = "alert"
	actionBootstrap = "bootstrap"
	actionNotify    = "notify_test"
)

const (
	get  = http.MethodGet + " " + api.Prefix
	post = http.MethodPost + " " + api.Prefix
	put  = http.MethodPut + " " + api.Prefix
	del  = http.MethodDelete + " " + api.Prefix
)

func (s *Server) routes() []route {
	return []route{
		{get + "/agents", viewer, "", "List the agents", reads(s.listAgents)},
		{get + "/agents/:name", viewerOrSelf, "", "Read an agent, with the parts of its spec that hold no secret", reads(s.getAgent)},
		{put + "/agents/:name", admin, string(api.KindPut), "Create or update an agent from one Compose service", starts(s.putAgent)},
		{del + "/agents/:name", admin, string(api.KindDelete), "Delete an agent", starts(s.deleteAgent).query("force", "keep")},
		{post + "/agents/:name/start", operator, string(api.KindStart), "Start an agent", starts(s.act(api.KindStart))},
		{post + "/agents/:name/stop", operator, string(api.KindStop), "Stop an agent", starts(s.act(api.KindStop))},
		{post + "/agents/:name/restart", operator, string(api.KindRestart), "Restart an agent, replacing it if it has drifted", starts(s.act(api.KindRestart))},
		{post + "/agents/:name/rollback", operator, string(api.KindRollback), "Return an agent to its previous revision", starts(s.act(api.KindRollback))},
		{get + "/agents/:name/logs", operator, "", "Read or follow an agent's output", streams(mediaText, s.logs).query("tail", "since", "follow", "timestamps", "previous")},
		{get + "/agents/:name/logs/previous", operator, "", "List the replaced containers whose output is kept, newest first", reads(s.keptOutputs)},
		{get + "/agents/:name/revisions", viewerOrSelf, "", "List an agent's last ten revisions, newest first", reads(s.revisions)},
		{get + "/releases", viewer, "", "List the newer releases in each agent's registry; nothing is pulled", reads(s.releases).query("refresh")},
		{get + "/agents/:name/usage", viewerOrSelf, "", "Read an agent's model calls of the last 30 days, by the hour and by model", reads(s.usage)},
		{get + "/agents/:name/models", operatorOrSelf, "", "Read the URLs at which an agent reaches its providers", reads(s.modelURLs)},
		{post + "/agents/:name/rotate", operator, string(api.KindRotate), "Give an agent new gateway URLs, and refuse its old ones", starts(s.rotate)},
		{"GET " + gateway.LinkPath, access{agents: true}, "", "Open the connection from a model gateway to drover; only a gateway may", typed(s.gatewayLink, nil, http.StatusSwitchingProtocols)},
		{get + "/agents/:name/stats", viewer, "", "Read an agent's recent CPU and memory", reads(s.agentStats)},
		{get + "/stats", viewer, "", "Read every agent's recent CPU and memory", reads(s.allStats)},

		{get + "/agents/:name/checkpoints", viewerOrSelf, "", "List an agent's checkpoints, newest first", reads(s.listCheckpoints)},
		{post + "/agents/:name/checkpoints", operatorOrSelf, string(api.KindCheckpoint), "Save an agent's data, with no restart", starts(s.createCheckpoint)},
		{post + "/agents/:name/checkpoints/:id/restore", operator, string(api.KindRestore), "Rewind an agent's data to a checkpoint", starts(s.restoreCheckpoint)},
		{get + "/agents/:name/checkpoints/:id/diff", operator, "", "List the files that changed since a checkpoint", reads(s.diffCheckpoint).query("to")},
		{get + "/agents/:name/checkpoints/:id/export", admin, api.ActionData, "Download a checkpoint as a tar archive", streams(mediaTar, s.exportCheckpoint)},
		{get + "/agents/:name/checkpoints/:id/verify", operator, "", "Read all of a checkpoint, and check that it is whole", reads(s.verifyCheckpoint)},
		{post + "/agents/:name/checkpoints/import", admin, api.ActionData, "Add a checkpoint from a tar archive that an export wrote", receives(mediaTar, s.importCheckpoint)},
		{del + "/agents/:name/checkpoints/:id", admin, api.ActionData, "Remove a checkpoint", does(s.deleteCheckpoint)},

		{post + "/agents/:name/messages", operatorOrAgent, string(api.KindMessage), "Send an agent a message", starts(s.send)},
		{post + "/agents/:name/rollovers", operatorOrSelf, api.ActionRollOpen, "Open a rollover", replies(http.StatusCreated, s.openRollover)},
		{post + "/agents/:name/busy", self, actionBusy, "Take or extend a busy hold", replies(http.StatusOK, s.busy)},
		{post + "/agents/:name/idle", self, actionIdle, "End a busy hold", replies(http.StatusOK, s.idle)},
		{put + "/agents/:name/alert", self, actionAlert, "Ask for a person", does(s.alert)},
		{del + "/agents/:name/alert", operatorOrSelf, actionAlert, "Withdraw or dismiss an alert", does(s.clearAlert)},
		{post + "/agents/:name/bootstrap", self, actionBootstrap, "Collect the text that a rollover left", finds(s.bootstrap)},

		{post + "/apply", admin, string(api.KindApply), "Apply a Compose project", starts(s.apply).upTo(api.MaxApplyBody)},
		{post + "/fleet/restart", operator, string(api.KindFleetRestart), "Restart or upgrade the fleet", starts(s.restartFleet)},
		{post + "/several/start", operator, string(api.KindStart), "Start several agents or a project, dependencies first", starts(s.actOnSeveral(api.KindStart))},
		{post + "/several/stop", operator, string(api.KindStop), "Stop several agents or a project, dependencies last", starts(s.actOnSeveral(api.KindStop))},
		{post + "/several/restart", operator, string(api.KindRestart), "Restart several agents or a project, stopped and pinned ones too", starts(s.actOnSeveral(api.KindRestart))},
		{post + "/several/rollback", operator, string(api.KindRollback), "Roll back several agents, or a project's last change", starts(s.actOnSeveral(api.KindRollback))},
		{post + "/fleet/halt", operator, string(api.KindHalt), "Stop every agent at once", starts(s.halt)},
		{post + "/fleet/resume", operator, string(api.KindResume), "End a halt", starts(s.resume)},

		{get + "/operations", viewerOrAgent, "", "List operations, newest first", reads(s.listOperations).query("agent", "kind", "state", "after", "limit")},
		{get + "/operations/:id", viewerOrAgent, "", "Read an operation, or wait for its end", awaits(s.getOperation)},
		{get + "/operations/:id/reply", viewerOrAgent, "", "Follow a message's reply as it is written", streams(mediaBinary, s.followReply).query("offset")},
		{post + "/operations/:id/cancel", operatorOrAgent, api.ActionCancel, "Cancel an operation", awaits(s.cancel)},
		{post + "/operations/:id/approve", operator, api.ActionRollApprove, "Approve a rollover", replies(http.StatusOK, s.approve)},
		{post + "/operations/:id/confirm", operatorOrAgent, api.ActionRollConfirm, "Confirm a rollover whose handover is written", starts(s.confirm)},

		{get + "/locks", viewer, "", "List live leases by key", reads(s.listLocks).query("prefix", "after", "limit")},
		{post + "/locks/acquire", operatorOrAgent, api.ActionLock, "Take a lease", replies(http.StatusOK, s.acquire)},
		{post + "/locks/refresh", operatorOrAgent, api.ActionLock, "Extend a lease", replies(http.StatusOK, s.refresh)},
		{post + "/locks/release", operatorOrAgent, api.ActionLock, "Release or break a lease", replies(http.StatusOK, s.release)},

		{get + "/audit", viewer, "", "List audit entries, oldest first", reads(s.listAudit).query("after", "limit", "order", "agent", "action", "actor", "operation", "since")},
		{get + "/audit/export", viewer, "", "Export the audit log as JSON Lines", streams(mediaLines, s.exportAudit)},
		{get + "/audit/verify", viewer, "", "Check the audit log's hash chain", reads(s.verifyAudit)},
		{get + "/events", viewer, "", "Follow the audit log, and notices of what has changed; resumes from Last-Event-ID", streams(mediaEvents, s.events).query("after")},

		{get + "/tokens", admin, api.ActionToken, "List users' tokens", reads(s.listTokens)},
		{post + "/tokens", admin, api.ActionToken, "Create a token; only this reply holds its secret", replies(http.StatusCreated, s.createToken)},
		{del + "/tokens/:name", admin, api.ActionToken, "Revoke a token, with its streams, sign-ins and links", does(s.revokeToken)},
		{get + "/session", anyone, "", "Say whom the token or cookie stands for", finds(s.session)},
		{post + "/session", anyone, "", "Sign a browser in, with a token or a link's code", replies(http.StatusOK, s.signIn)},
		{del + "/session", anyone, "", "Sign a browser out", does(s.signOut)},
		{post + "/session/links", viewer, api.ActionToken, "Make a one-time sign-in link", replies(http.StatusCreated, s.link)},

		{get + "/report", viewer, "", "Sum up what happened to each agent, in the last 24 hours unless asked otherwise; only an operator gets their output", reads(s.report).query("since", "cached")},
		{get + "/doctor", viewer, "", "Check what protects each agent in an upgrade, which data could be lost, and what the disk holds", reads(s.checkFleet)},
		{get + "/agents/:name/doctor", viewer, "", "Check what protects one agent in an upgrade, and name its Compose file", reads(s.checkAgent)},
		{get + "/status", viewer, "", "Read the state of drover itself", reads(s.status)},
		{get + "/backup", admin, api.ActionBackup, "Download a consistent copy of the database, or of everything", streams(mediaBinary, s.backup).query("data")},
		{post + "/backup/stored", admin, api.ActionBackup, "Say that a backup with data has been stored whole", does(s.backupStored)},
		{post + "/notify/test", admin, actionNotify, "Send a test notification to every receiver", replies(http.StatusOK, s.testNotify)},
		{get + "/openapi.json", viewer, "", "Read this document", reads(s.openAPI)},
		{"GET /metrics", viewer, "", "Read metrics in Prometheus's text format", streams(mediaMetrics, s.metrics.write)},
		{"GET /healthz", anyone, "", "Check that the server answers", reads(s.healthz)},
	}
}
