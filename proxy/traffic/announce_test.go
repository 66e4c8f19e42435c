package traffic

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type paths []string

func (p *paths) Observe(e *Event) {
	if e.Path != "" {
		*p = append(*p, e.Path)
	}
}

func TestAnnouncedRequestPrecedesWhatItsHeadersCaused(t *testing.T) {
	for name, c := range map[string]struct {
		between Kind
		lag     time.Duration
		want    paths
	}{
		"an upstream call waits":        {KindUpstream, time.Second, paths{"slow", "between", "reply", "next"}},
		"a token request waits":         {KindGrant, time.Second, paths{"slow", "between", "reply", "next"}},
		"but not for ever":              {KindUpstream, 3 * time.Second, paths{"between", "reply", "next", "slow"}},
		"other clients' calls need not": {KindRequest, time.Second, paths{"between", "reply", "next", "slow"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got paths
				r, err := NewRecorder(Options{}, &got)
				if err != nil {
					t.Fatal(err)
				}
				slow, notMCP := r.Announce(), r.Announce()
				r.Record(&Event{Kind: c.between, Path: "between"})
				r.Record(&Event{Kind: KindResponse, Path: "reply"})
				r.Announce()(&Event{Kind: KindRequest, Path: "next"})
				notMCP(nil)
				time.Sleep(c.lag)
				slow(&Event{Kind: KindRequest, Path: "slow"})
				r.Close()
				if !slices.Equal(got, c.want) {
					t.Errorf("got %v, want %v", got, c.want)
				}
			})
		})
	}
}
