//go:build gates

package gates

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
)

// devTools is a page of a harSite in headless Chromium, with DevTools recording it.
type devTools struct {
	*harSite
	page, tools context.Context
}

func openDevTools(t *testing.T, site *harSite) *devTools {
	t.Helper()
	d := &devTools{harSite: site, page: startChromium(t)}
	if err := chromedp.Do(d.page, chromedp.Navigate(site.origin)); err != nil {
		t.Fatal(err)
	}
	opened, err := chromedp.CallBrowser(d.page, target.OpenDevTools, target.OpenDevToolsParams{TargetID: chromedp.FromContext(d.page).Target.TargetID, PanelID: "network"})
	if err != nil {
		t.Fatal(err)
	}
	var detach context.CancelFunc
	d.tools, detach = chromedp.NewContext(d.page, chromedp.WithTargetID(opened.TargetID))
	t.Cleanup(detach)
	if err := chromedp.Do(d.tools, chromedp.WaitReady(chromedp.CSS(".root-view"))); err != nil {
		t.Fatal(err)
	}
	d.export(false) // which waits until DevTools is recording
	return d
}

func recordWithChromium(t *testing.T, site *harSite, stay bool) *devTools {
	t.Helper()
	d := openDevTools(t, site)
	d.evaluate(d.page, fmt.Sprintf(`import("/users.mjs").then(m => m.converse(%s))`, harPlan{"/mcp", site.tokens, stay}))
	return d
}

// export returns the path of a HAR file with all that the page has done so far.
func (d *devTools) export(sanitize bool) string {
	d.t.Helper()
	script, err := os.ReadFile("testdata/har/export.js")
	if err != nil {
		d.t.Fatal(err)
	}
	// DevTools hears of requests in order, so one more tells when it has caught up.
	fence := fmt.Sprint("/?fence=", time.Now().UnixNano())
	har := ""
	for ; har == ""; time.Sleep(50 * time.Millisecond) {
		d.evaluate(d.page, fmt.Sprintf(`fetch(%q).then(r => r.text())`, fence))
		har = d.evaluate(d.tools, fmt.Sprintf("%s; globalThis.exportHAR(%q, %t)", script, fence, sanitize))
	}
	path := filepath.Join(d.dir, "chromium.har")
	if err := os.WriteFile(path, []byte(har), 0o600); err != nil {
		d.t.Fatal(err)
	}
	return path
}

// evaluate returns the text that a script resolves to, if any.
func (d *devTools) evaluate(tab context.Context, script string) string {
	d.t.Helper()
	text, err := chromedp.Run(tab, chromedp.Evaluate[*string](script, chromedp.EvalAwaitPromise))
	if err != nil {
		d.t.Fatal(err)
	}
	if text == nil {
		return ""
	}
	return *text
}
