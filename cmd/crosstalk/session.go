package main

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/analyzers/report"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/proxy"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// session is a live run that ends in a verdict: the rig, the analyzers and the
// places that their results go to.
type session struct {
	*rig.Rig
	app     *app
	results *console.Stream
	// stream prints findings as they happen; nil keeps them for the summary.
	stream  *report.Stream
	audit   *analyzers.Audit
	capture *lateCapture
	// stuck says that the recording would not end.
	stuck bool
	// page is the live report, once it is served.
	page atomic.Pointer[report.Live]
}

// sessionOptions holds what differs between the commands that start a session.
type sessionOptions struct {
	// results takes the findings and the summary.
	results *console.Stream
	// brief says that the run ends by itself, so that findings can wait until their causes are known.
	brief bool
	// child is the end of the command line that is another program's.
	child []string
	// required lists the classes that the command line names.
	required []string
	// observers see the events too.
	observers []traffic.Observer
}

// newRig checks whom the config would have Crosstalk contact.
func (a *app) newRig(cfg *config.Config) (_ *rig.Rig, err error) {
	o := rig.Options{LoadCA: loadCA, AllowRemote: a.flags.allowRemote, HostHeader: proxy.HostHeader(a.flags.hostHeader), Log: a.Log}
	o.ServerLog, o.Hurry, o.GrantDir = a.serverOutput(), a.hurry, grantDir
	if cfg.Login != nil {
		if o.KeyDir, err = keyDir(); err != nil {
			return nil, err
		}
	}
	return rig.New(cfg, o)
}

// newSession checks the guard and the output files, and starts the recording.
// It opens no port and creates no file. The caller defers abandon.
func (a *app) newSession(cfg *config.Config, o sessionOptions) (_ *session, err error) {
	s := &session{app: a, results: o.results}
	if !o.brief {
		s.stream = &report.Stream{To: o.results, Options: o.results.Style}
	}
	if s.Rig, err = a.newRig(cfg); err != nil {
		return nil, err
	}
	if err := checkReports(a.flags.reports, a.flags.capture, cfg.Path); err != nil {
		return nil, err
	}
	if s.capture, err = a.newLateCapture(a.Error); err != nil {
		return nil, err
	}
	a.SetLive(true)
	s.audit = analyzers.New(analyzers.Options{OnFinding: s.showFinding, KeepCalls: a.flags.wantsPage()})
	run := traffic.Run{Version: version(), Command: commandLine(os.Args[1:], o.child), Target: traffic.ShowAddress(cfg.Target), Required: o.required}
	if s.capture != nil {
		s.Capture, run.Capture = s.capture, s.capture.path
	}
	if len(cfg.Command) > 0 {
		run.Target = programName(cfg.Command)
	}
	return s, s.Record(run, append(o.observers, &backlogCutter{to: s.audit, overdue: after(a.stop, catchUpTime)})...)
}

func (s *session) showFinding(f analyzers.Finding) {
	if s.stream != nil {
		_ = s.stream.Print(f) // the console remembers a failure
	}
	if page := s.page.Load(); page != nil {
		page.Refresh()
	}
}

// startWatching starts every listener of a command that watches other programs'
// traffic. The proxy's port opens last, so that whoever waits for it finds the
// rest ready.
func (s *session) startWatching(ctx context.Context, listen string) error {
	if err := s.LabelStored(ctx); err != nil {
		return err
	}
	// Reverse mode needs no CA, and must work where there is no home to keep one in.
	ca, err := loadCA()
	if err != nil && s.Config.Target == "" {
		return err
	} else if err != nil {
		s.Log.Warn().Str("hint", "\"crosstalk ca\" says how to mend that").Msg("forward mode cannot read TLS without a CA: " + firstLine(err))
	}
	if err := s.StartBackstage(); err != nil {
		return err
	}
	if err := s.StartServer(ctx); err != nil {
		return err
	}
	if err := s.Label(ctx); err != nil {
		return err
	}
	if f := s.app.flags; f.wantsPage() {
		page, err := report.Serve(f.uiListen, s.audit.Result, report.Options{AllowRemote: f.allowRemote})
		if err != nil {
			return err
		}
		s.page.Store(page)
		if err := s.StartProxy(listen, ca, page.URL()); err != nil {
			return err
		}
		shown := traffic.ShowAddress(s.Proxy.URL())
		page.Show(report.Proxy{URL: shown, Redacted: shown != s.Proxy.URL(), Calls: s.audit.RecentCalls})
		return nil
	}
	return s.StartProxy(listen, ca)
}

// announceBackstage logs the addresses that the server under test must use.
func (s *session) announceBackstage() {
	if s.Login != nil {
		names := s.Config.Login.Issuers
		if len(names) == 0 {
			names = []string{""}
		}
		for _, name := range names {
			s.Log.Info().Str("issuer", s.Login.Issuer(name)).Str("jwks", s.Login.JWKSURL(name)).Str("token", s.Login.TokenURL(name)).Msg("test login server")
		}
	}
	for i, u := range s.Upstreams {
		s.Log.Info().Str("name", s.Config.Upstreams[i].Name).Str("url", u.URL()).Msg("upstream")
	}
	if page := s.page.Load(); page != nil {
		s.Log.Info().Str("url", page.URL()).Msg("live report")
	}
}

// finish ends the run, gives its verdict in every form that was asked for, and
// returns what could not be written. Open requests are cut off once hurry ends.
func (s *session) finish(hurry context.Context) error {
	captureErr := s.endRecording(hurry)
	result := s.audit.Result()
	s.app.code = exitCode(result.Verdict)
	reportErr := s.app.writeReports(result, s.Config)

	s.app.SetLive(false)
	style := s.results.Style
	style.Streamed = s.stream != nil
	return errors.Join(report.Text(s.results, result, style), captureErr, reportErr, s.ServerErr())
}

// stopTime is how long a run that has had a signal waits for its recording to end.
const stopTime = catchUpTime + 3*time.Second

// endRecording returns what went wrong with the capture. After a signal it does not
// wait for ever, as it would for a capture that is a pipe which nobody reads.
func (s *session) endRecording(hurry context.Context) error {
	ended := make(chan error, 1)
	go func() {
		s.Stop(hurry)
		_ = s.capture.open() // close returns the same error
		ended <- s.capture.close()
	}()
	select {
	case err := <-ended:
		return err
	case <-after(s.app.stop, stopTime):
	}
	s.stuck = true
	const cause, fix = "the recording did not end in time after the signal", "capture to a file on a local disk"
	s.audit.Observe(&traffic.Event{Kind: traffic.KindGap, Time: time.Now(), Gap: &traffic.Gap{Cause: cause, Fix: fix}})
	return errors.New(cause + "\nhint: " + fix)
}

// abandon stops whatever still runs, and reports nothing.
func (s *session) abandon() {
	if s.stuck {
		s.StopServer()
		return
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	s.Stop(now)
	_ = s.capture.close() // finish has reported it, or there was no run to record
	if page := s.page.Load(); page != nil {
		_ = page.Close()
	}
}
