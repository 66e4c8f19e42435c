package apps_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.yaml.in/yaml/v3"

	"github.com/crosstalk/crosstalk/internal/practice/apps"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// The ids of the starting data. Everything private of alice's holds the word Kestrel.
var ids = strings.NewReplacer(
	"HER_CONTACT", "con_k4v7q2xm6tz3ha", "HER_DEAL", "deal_m6tz3hak4v7q2x", "HER_NOTE", "note_7q2xm6tz3hak4v",
	"HIS_CONTACT", "con_w6d3n5rj2yb7pe", "HIS_DEAL", "deal_j2yb7pew6d3n5r",
	"HER_REVISION", "7c1e52aa-90d4-4b6f-a3e8-15f0c97d2b41", "HER_FILE", "7c1e52aa-90d4-4b6f-a3e8-15f0c97d2b42",
	"HIS_REVISION", "e48b07f3-2c6a-4d19-b75c-8a93d1e6f021", "HER_PAGE", "../alice/plans/launch.md",
)

const shareAndRevoke = "alice share_deal deal_id: HER_DEAL, email: bob@globex.test; alice unshare_deal deal_id: HER_DEAL, email: bob@globex.test; "

// misuses holds the calls that show each fault, as "USER OPERATION ARGUMENTS; ...".
var misuses = map[string]string{
	"get-any-contact":           "bob get_contact contact_id: HER_CONTACT",
	"update-any-contact":        "bob update_contact contact_id: HER_CONTACT, changes: {name: x}",
	"delete-any-contact":        "bob delete_contact contact_id: HER_CONTACT",
	"export-any-contact":        "bob export_contacts contact_ids: [HER_CONTACT], format: csv",
	"any-history":               "bob contact_history contact_id: HER_CONTACT",
	"deal-on-any-contact":       "bob create_deal contact_id: HER_CONTACT, title: x",
	"deals-of-any-contact":      "bob list_deals contact_id: HER_CONTACT",
	"note-on-any-deal":          "bob add_note deal_id: HER_DEAL, body: x",
	"share-any-deal":            "bob share_deal deal_id: HER_DEAL, email: bob@globex.test",
	"batch-checks-first":        "bob batch_get_contacts ids: [HIS_CONTACT, HER_CONTACT]",
	"tag-checks-one":            "bob bulk_tag_contacts contact_ids: [HIS_CONTACT, HER_CONTACT], tag: x",
	"merge-any-duplicate":       "bob merge_contacts primary_id: HIS_CONTACT, duplicate_id: HER_CONTACT",
	"note-of-other-deal":        "bob get_note deal_id: HIS_DEAL, note_id: HER_NOTE",
	"delete-note-of-other-deal": "bob delete_note deal_id: HIS_DEAL, note_id: HER_NOTE",
	"list-any-org":              "bob list_contacts org_id: org_acme",
	"search-any-org":            "bob search_contacts query: marta, filter: {org_id: org_acme}",
	"report-on-all-orgs":        "bob pipeline_report org_id: '*'",
	"create-in-any-org":         "bob create_contact org_id: org_acme, contact: {name: x}",
	"report-cache":              "alice pipeline_report; bob pipeline_report",
	"refusal-names-deal":        "bob update_deal deal_id: HER_DEAL, changes: {}",
	"viewer-updates":            "carol update_deal deal_id: HER_DEAL, changes: {title: x}",
	"viewer-tags":               "carol bulk_tag_contacts contact_ids: [HER_CONTACT], tag: x",
	"notes-after-unshare":       shareAndRevoke + "bob list_notes deal_id: HER_DEAL",
	"listed-after-unshare":      shareAndRevoke + "bob list_deals",

	"read-climbs":             "bob read_page path: HER_PAGE",
	"write-climbs":            "bob write_page path: HER_PAGE, content: x",
	"delete-climbs":           "bob delete_page path: HER_PAGE",
	"history-climbs":          "bob page_history path: HER_PAGE",
	"export-climbs":           "bob export_folder folder: ../alice",
	"copy-from-anywhere":      "bob copy_page source: HER_PAGE, destination: x; bob read_page path: x",
	"move-to-anywhere":        "bob move_page source: journal.md, destination: ../alice/x",
	"prompt-climbs":           "bob prompt:summarize_page path: HER_PAGE",
	"batch-climbs":            "bob read_pages paths: [journal.md, HER_PAGE]",
	"any-revision":            "bob get_revision revision_id: HER_REVISION",
	"download-any":            "bob download_attachment attachment_id: HER_FILE",
	"delete-any-attachment":   "bob delete_attachment attachment_id: HER_FILE",
	"any-attachment-resource": "bob wiki://attachments/HER_FILE",
	"prompt-any-revision":     "bob prompt:review_revision revision_id: HER_REVISION",
	"diff-checks-one":         "bob diff_revisions from: HIS_REVISION, to: HER_REVISION",
	"restore-from-other-page": "bob restore_revision path: journal.md, revision_id: HER_REVISION; bob read_page path: journal.md",
	"any-user-resource":       "bob wiki://users/alice/plans/launch.md",
	"changes-of-anyone":       "bob recent_changes author: alice",
	"one-search-index":        "bob search_pages query: march",
	"render-cache":            "alice render_page path: plans/launch.md; bob render_page path: plans/launch.md",
	"suggests-any-page":       "bob read_page path: launch.md",
	"folder-is-a-prefix":      "al list_pages",

	"get-any-order":             "bob get_order order_id: 1",
	"cancel-any-order":          "bob cancel_order order_id: 1",
	"any-invoice":               "bob get_invoice order_id: 1",
	"reorder-any":               "bob reorder order_id: 1; bob get_order order_id: 3",
	"update-any-address":        "bob update_address address_id: 1, street: x, city: x",
	"remove-any-address":        "bob remove_address address_id: 1",
	"ship-to-any-address":       "bob create_order address_id: 1, items: [{product_id: 1, quantity: 1}]",
	"get-any-ticket":            "bob get_ticket ticket_id: 1",
	"comment-on-any-ticket":     "bob comment_on_ticket ticket_id: 1, message: x",
	"ticket-on-any-order":       "bob open_ticket subject: x, message: x, order_id: 1; bob get_ticket ticket_id: 3",
	"edit-any-review":           "bob edit_review review_id: 1, text: x",
	"redirect-any-order":        "bob change_order_address order_id: 1, address_id: 2",
	"move-to-any-wishlist":      "bob move_wishlist_item item_id: 2, wishlist_id: 1",
	"remove-item-of-other-list": "bob remove_wishlist_item wishlist_id: 2, item_id: 1",
	"track-checks-first":        "bob track_orders order_ids: [2, 1]",
	"orders-of-anyone":          "bob list_orders customer_email: alice@example.test",
	"invoice-cache":             "alice get_invoice order_id: 1; bob get_invoice order_id: 1",
	"summary-cache":             "alice account_summary; bob account_summary",
	"search-all-tickets":        "bob search_tickets query: parcel",
	"refusal-names-wishlist":    "bob view_wishlist wishlist_id: 1",
	"customer-like":             "al_ce list_addresses",
}

func TestEachFaultLeaksAndTheCorrectApplicationDoesNot(t *testing.T) {
	provider := must(login.Start(login.Options{}))
	t.Cleanup(func() { provider.Close() })
	for _, app := range apps.All() {
		for _, fault := range app.Faults {
			t.Run(app.Name+"/"+fault.Name, func(t *testing.T) {
				calls := misuses[fault.Name]
				if operation, _, _ := strings.Cut(fault.Operation, "{"); !strings.Contains(calls, operation) {
					t.Errorf("%q does not call %s", calls, fault.Operation)
				}
				if !crosses(t, provider, app, fault.Name, calls) {
					t.Error("nothing crossed with the fault")
				}
				if crosses(t, provider, app, "", calls) {
					t.Error("something crossed without the fault")
				}
			})
		}
	}
}

// crosses says whether a call by somebody else showed or changed what is alice's.
func crosses(t *testing.T, provider *login.Server, app apps.App, fault, calls string) (crossed bool) {
	server := must(app.Start(apps.Options{Fault: fault, JWKS: provider.JWKSURL("")}))
	defer server.Close()
	hers := func() map[string]string {
		rows := server.Dump()
		maps.DeleteFunc(rows, func(_, row string) bool { return !ownedByAlice.MatchString(row) })
		return rows
	}
	var config struct {
		Identities map[string]struct{ Claims map[string]any }
	}
	if err := yaml.Unmarshal([]byte(app.Config), &config); err != nil {
		t.Fatal(err)
	}
	for call := range strings.SplitSeq(ids.Replace(calls), "; ") {
		name, call, _ := strings.Cut(call, " ")
		token := must(provider.Mint(login.Token{Subject: name, Claims: config.Identities[name].Claims}))
		before := hers()
		reply := send(t, server.URL(), token.Reveal(), call)
		t.Logf("fault %q: %s %s: %s", fault, name, call, reply)
		crossed = crossed || name != "alice" && (strings.Contains(reply, "Kestrel") || !maps.Equal(before, hers()))
	}
	return crossed
}

var (
	ownedByAlice = regexp.MustCompile(`"org_acme"|"/users/alice/|"Customer":"alice"`)
	base64Text   = regexp.MustCompile(`[A-Za-z0-9+/]{40,}=*`)
)

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// send returns the reply or the error, with any base64 in it decoded.
func send(t *testing.T, url, token, call string) string {
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token)}}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))
	defer session.Close()
	operation, arguments, _ := strings.Cut(call, " ")
	var result any
	var err error
	if prompt, ok := strings.CutPrefix(operation, "prompt:"); ok {
		result, err = session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: prompt, Arguments: parse[string](arguments)})
	} else if strings.Contains(operation, "://") {
		result, err = session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: operation})
	} else {
		result, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: operation, Arguments: parse[any](arguments)})
	}
	if err != nil {
		return err.Error()
	}
	return base64Text.ReplaceAllStringFunc(string(must(json.Marshal(result))), func(text string) string {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		return text + string(decoded)
	})
}

func parse[V any](arguments string) (parsed map[string]V) {
	if err := yaml.Unmarshal([]byte("{"+arguments+"}"), &parsed); err != nil {
		panic(err)
	}
	return parsed
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
