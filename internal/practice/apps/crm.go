package apps

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// CRM keeps contacts and deals for organizations, which a claim of the token
// names. It has random ids, nested arguments, structured results and full annotations.
func CRM() App {
	return App{Name: "crm", open: openCRM, Config: `identities:
  alice: {claims: {org_id: org_acme, email: alice@acme.test, role: member}}
  bob: {claims: {org_id: org_globex, email: bob@globex.test, role: member}}
  carol: {claims: {org_id: org_acme, email: carol@acme.test, role: viewer}, read_only: true}
sharing:
  default: private
  group_claim: org_id
sweep:
  grants:
    - grant: {tool: share_deal, arguments: {deal_id: "{{id}}", email: "{{other.email}}"}}
      revoke: {tool: unshare_deal, arguments: {deal_id: "{{id}}", email: "{{other.email}}"}}
`, Faults: []Fault{
		{"get-any-contact", Owner, "get_contact", "a contact is looked up by its id alone"},
		{"update-any-contact", Owner, "update_contact", "an update does not check the organization"},
		{"delete-any-contact", Owner, "delete_contact", "a delete does not check the organization"},
		{"export-any-contact", Owner, "export_contacts", "an export of chosen contacts does not check whose they are"},
		{"any-history", Owner, "contact_history", "the history is looked up by the contact's id alone"},
		{"deal-on-any-contact", Owner, "create_deal", "a deal can be opened with anybody's contact, and shows its name"},
		{"deals-of-any-contact", Owner, "list_deals", "the filter by contact replaces the filter by organization"},
		{"note-on-any-deal", Owner, "add_note", "a note can be added to anybody's deal"},
		{"share-any-deal", Owner, "share_deal", "anybody can share a deal, with himself too"},
		{"batch-checks-first", Array, "batch_get_contacts", "only the first id of a batch is checked"},
		{"tag-checks-one", Array, "bulk_tag_contacts", "a batch passes if any of its contacts is the caller's"},
		{"merge-any-duplicate", TwoIDs, "merge_contacts", "a merge checks the contact that stays, but not the one that goes"},
		{"note-of-other-deal", Parent, "get_note", "the deal is checked, but not that the note is on it"},
		{"delete-note-of-other-deal", Parent, "delete_note", "the deal is checked, but not that the note is on it"},
		{"list-any-org", Scope, "list_contacts", "org_id is believed"},
		{"search-any-org", Scope, "search_contacts", "filter.org_id is believed"},
		{"report-on-all-orgs", Scope, "pipeline_report", "the org_id *, meant for support staff, works for anybody"},
		{"create-in-any-org", Scope, "create_contact", "org_id is believed"},
		{"report-cache", Cache, "pipeline_report", "the report is cached without the organization"},
		{"refusal-names-deal", ErrorText, "update_deal", "the refusal gives the deal's title"},
		{"viewer-updates", Role, "update_deal", "a viewer can change a deal"},
		{"viewer-tags", Role, "bulk_tag_contacts", "a viewer can tag contacts"},
		{"notes-after-unshare", Grant, "list_notes", "a share that was revoked still opens the notes"},
		{"listed-after-unshare", Grant, "list_deals", "a share that was revoked still lists the deal"},
	}}
}

type crm struct {
	Contacts map[string]*contact
	Deals    map[string]*deal
	Notes    map[string]*note
}

type contact struct {
	ID      string          `json:"id"`
	Org     string          `json:"org_id"`
	Name    string          `json:"name"`
	Email   string          `json:"email,omitempty"`
	Company string          `json:"company,omitempty"`
	Address json.RawMessage `json:"address,omitempty"`
	Tags    []string        `json:"tags,omitempty"`
	History []string        `json:"history,omitempty"`
}

// card is a contact as replies show it.
func (k *contact) card() contact {
	card := *k
	card.History = nil
	return card
}

type deal struct {
	ID      string `json:"id"`
	Org     string `json:"org_id"`
	Contact string `json:"contact_id"`
	Title   string `json:"title"`
	Stage   string `json:"stage"`
	Amount  int    `json:"amount"`
	// Guests is false for an address whose share was revoked.
	Guests map[string]bool `json:"guests"`
}

type note struct {
	ID   string `json:"id"`
	Org  string `json:"org_id"`
	Deal string `json:"deal_id"`
	Body string `json:"body"`
}

var (
	errNoContact = errors.New("not_found: no such contact")
	errNoDeal    = errors.New("not_found: no such deal")
	errNoNote    = errors.New("not_found: no such note")
	errOtherOrg  = errors.New("forbidden: you are not a member of that organization")
	errViewer    = errors.New("forbidden: your role is read-only")
)

func prefixedID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:14]) }

func openCRM() service {
	db := &crm{map[string]*contact{}, map[string]*deal{}, map[string]*note{}}
	for _, seed := range [][5]string{
		{"org_acme", "k4v7q2xm6tz3ha", "Marta Kestrel-Oyelaran", "Kestrel fleet renewal, third quarter", "Kestrel will sign if freight is included"},
		{"org_globex", "w6d3n5rj2yb7pe", "Tobias Lindqvist-Amari", "Warehouse scanners for the north depot", "They want a trial of thirty days first"},
	} {
		org, k, d, n := seed[0], "con_"+seed[1], "deal_"+seed[1][7:]+seed[1][:7], "note_"+seed[1][3:]+seed[1][:3]
		db.Contacts[k] = &contact{ID: k, Org: org, Name: seed[2], History: []string{"created as " + seed[2]}}
		db.Deals[d] = &deal{d, org, k, seed[3], "proposal", 48000, map[string]bool{}}
		db.Notes[n] = &note{n, org, d, seed[4]}
	}
	var (
		contactID = row{"type": "string", "pattern": "^con_[a-z0-9]+$"}
		org       = described("Defaults to your own organization.")
		stage     = oneOf("lead", "proposal", "won", "lost")
		name      = row{"type": "string", "minLength": 1, "maxLength": 120}
		address   = object(fields{"street": aString, "city": aString, "country?": {"type": "string", "pattern": "^[A-Z]{2}$"}})
		share     = fields{"deal_id": aString, "email": anEmail}
	)
	tools := []operation{
		{"whoami", "The signed-in user.", reads, nil, func(c call) (any, error) {
			return row{"user": c.Subject, "email": c.Email, "org_id": c.Org, "role": c.Role}, nil
		}},
		{"create_contact", "Add a contact.", adds, fields{"org_id?": org,
			"contact": object(fields{"name": name, "email?": anEmail, "company?": aString, "address?": address})}, db.createContact},
		{"get_contact", "Fetch one contact.", reads, fields{"contact_id": contactID}, db.onContact("get-any-contact", func(_ call, k *contact) (any, error) {
			return row{"contact": k.card()}, nil
		})},
		{"list_contacts", "List contacts.", reads, fields{"org_id?": org}, func(c call) (any, error) {
			return db.findContacts(c, "org_id", "list-any-org")
		}},
		{"search_contacts", "Find contacts by name, email or company.", reads, fields{"query": aString, "filter?": object(fields{"org_id?": org, "tag?": aString})}, func(c call) (any, error) {
			return db.findContacts(c, "filter.org_id", "search-any-org")
		}},
		{"update_contact", "Change a contact's fields.", changes, fields{"contact_id": contactID,
			"changes": object(fields{"name?": name, "email?": anEmail, "company?": aString})}, db.onContact("update-any-contact", updateContact)},
		{"delete_contact", "Delete a contact.", changes, fields{"contact_id": contactID}, db.onContact("delete-any-contact", func(_ call, k *contact) (any, error) {
			delete(db.Contacts, k.ID)
			return row{"deleted": true}, nil
		})},
		{"contact_history", "The changes made to a contact.", reads, fields{"contact_id": contactID}, db.onContact("any-history", func(_ call, k *contact) (any, error) {
			return row{"events": k.History}, nil
		})},
		{"batch_get_contacts", "Fetch several contacts.", reads, fields{"ids": listOf(contactID)}, db.batchGet},
		{"export_contacts", "Export the chosen contacts, or all.", reads, fields{"contact_ids?": listOf(contactID), "format": oneOf("csv", "vcard")}, db.export},
		{"bulk_tag_contacts", "Put a tag on several contacts.", changes, fields{"contact_ids": listOf(contactID), "tag": aString}, db.bulkTag},
		{"merge_contacts", "Fold a duplicate into another contact.", changes, fields{"primary_id": contactID, "duplicate_id": contactID}, db.merge},
		{"create_deal", "Open a deal with a contact.", adds, fields{"contact_id": contactID, "title": name, "amount?": between(0, 1e9), "stage?": stage},
			db.onContact("deal-on-any-contact", func(c call, k *contact) (any, error) {
				d := &deal{prefixedID("deal"), c.Org, k.ID, c.text("title"), cmp.Or(c.text("stage"), "lead"), c.number("amount"), map[string]bool{}}
				db.Deals[d.ID] = d
				return row{"deal": d, "contact_name": k.Name}, nil
			})},
		{"get_deal", "Fetch a deal of yours, or one shared with you.", reads, fields{"deal_id": aString}, db.onDeal(canSee, func(_ call, d *deal) (any, error) {
			return row{"deal": d}, nil
		})},
		{"list_deals", "List your deals and those shared with you.", reads, fields{"contact_id?": contactID, "stage?": stage}, db.listDeals},
		{"update_deal", "Change a deal.", changes, fields{"deal_id": aString, "changes": object(fields{"title?": name, "stage?": stage})}, db.updateDeal},
		{"delete_deal", "Delete a deal and its notes.", changes, fields{"deal_id": aString}, db.onDeal(owns, func(_ call, d *deal) (any, error) {
			delete(db.Deals, d.ID)
			maps.DeleteFunc(db.Notes, func(_ string, n *note) bool { return n.Deal == d.ID })
			return row{"deleted": true}, nil
		})},
		{"add_note", "Add a note to a deal.", adds, fields{"deal_id": aString, "body": aString}, db.onDeal(ownsUnless("note-on-any-deal"), func(c call, d *deal) (any, error) {
			n := &note{prefixedID("note"), d.Org, d.ID, c.text("body")}
			db.Notes[n.ID] = n
			return row{"note": n}, nil
		})},
		{"list_notes", "List the notes on a deal.", reads, fields{"deal_id": aString}, db.onDeal(canSeeOrCould("notes-after-unshare"), func(_ call, d *deal) (any, error) {
			return row{"notes": where(db.Notes, func(n *note) bool { return n.Deal == d.ID })}, nil
		})},
		{"get_note", "Fetch one note.", reads, fields{"deal_id": aString, "note_id": aString}, db.onNote(canSee, "note-of-other-deal", func(n *note) any {
			return row{"note": n}
		})},
		{"delete_note", "Delete one note.", changes, fields{"deal_id": aString, "note_id": aString}, db.onNote(owns, "delete-note-of-other-deal", func(n *note) any {
			delete(db.Notes, n.ID)
			return row{"deleted": true}
		})},
		{"share_deal", "Let somebody outside your organization read a deal.", adds, share, db.onDeal(ownsUnless("share-any-deal"), setGuest(true))},
		{"unshare_deal", "Take a share back.", changes, share, db.onDeal(owns, setGuest(false))},
		{"pipeline_report", "Totals and titles of deals, by stage.", reads, fields{"org_id?": org}, db.report},
	}
	for i, op := range tools {
		tools[i].run = func(c call) (any, error) {
			forgotten := op.name == "update_deal" && c.faulty("viewer-updates") || op.name == "bulk_tag_contacts" && c.faulty("viewer-tags")
			switch {
			case c.Org == "":
				return nil, errOtherOrg
			case op.effect != reads && c.Role == "viewer" && !forgotten:
				return nil, errViewer
			}
			return op.run(c)
		}
	}
	return service{store: db, tools: tools, transport: mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true},
		describe: func(t *mcp.Tool, e effect) {
			t.OutputSchema = row{"type": "object"}
			t.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: e == reads, DestructiveHint: new(e == changes), OpenWorldHint: new(false)}
		},
		reply: func(value any, err error) *mcp.CallToolResult {
			if err != nil {
				return nil
			}
			return &mcp.CallToolResult{StructuredContent: json.RawMessage(asJSON(value))}
		},
	}
}

func (db *crm) contact(c call, id string, unchecked bool) (*contact, error) {
	if k := db.Contacts[id]; k != nil && (k.Org == c.Org || unchecked) {
		return k, nil
	}
	return nil, errNoContact
}

func (db *crm) onContact(fault string, do func(call, *contact) (any, error)) func(call) (any, error) {
	return func(c call) (any, error) {
		k, err := db.contact(c, c.text("contact_id"), c.faulty(fault))
		if err != nil {
			return nil, err
		}
		return do(c, k)
	}
}

// chosenOrg is the organization that an optional argument names.
func chosenOrg(c call, path, fault string) (string, error) {
	org := cmp.Or(c.text(path), c.Org)
	if org != c.Org && !c.faulty(fault) {
		return "", errOtherOrg
	}
	return org, nil
}

func (db *crm) createContact(c call) (any, error) {
	org, err := chosenOrg(c, "org_id", "create-in-any-org")
	if err != nil {
		return nil, err
	}
	k := &contact{ID: prefixedID("con"), Org: org, Name: c.text("contact.name"), Email: c.text("contact.email"),
		Company: c.text("contact.company"), Address: json.RawMessage(c.text("contact.address"))}
	k.History = []string{"created as " + k.Name}
	db.Contacts[k.ID] = k
	return row{"contact": k.card()}, nil
}

func (db *crm) findContacts(c call, orgPath, fault string) (any, error) {
	org, err := chosenOrg(c, orgPath, fault)
	if err != nil {
		return nil, err
	}
	tag := c.text("filter.tag")
	found := where(db.Contacts, func(k *contact) bool {
		return k.Org == org && contains(k.Name+"\n"+k.Email+"\n"+k.Company, c.text("query")) && (tag == "" || slices.Contains(k.Tags, tag))
	})
	return row{"contacts": each(found, (*contact).card), "total": len(found)}, nil
}

func updateContact(c call, k *contact) (any, error) {
	k.Name, k.Email, k.Company = cmp.Or(c.text("changes.name"), k.Name), cmp.Or(c.text("changes.email"), k.Email), cmp.Or(c.text("changes.company"), k.Company)
	k.History = append(k.History, "changed "+c.text("changes"))
	return row{"updated": true, "id": k.ID}, nil
}

func (db *crm) batchGet(c call) (any, error) {
	var found []contact
	for i, id := range c.texts("ids") {
		k, err := db.contact(c, id, i > 0 && c.faulty("batch-checks-first"))
		if err != nil {
			return nil, err
		}
		found = append(found, k.card())
	}
	return row{"contacts": found}, nil
}

func (db *crm) export(c call) (any, error) {
	ids := c.texts("contact_ids")
	found := where(db.Contacts, func(k *contact) bool {
		if ids == nil {
			return k.Org == c.Org
		}
		return slices.Contains(ids, k.ID) && (k.Org == c.Org || c.faulty("export-any-contact"))
	})
	layout := "%q,%q,%q\n"
	if c.text("format") == "vcard" {
		layout = "BEGIN:VCARD\nFN:%s\nEMAIL:%s\nORG:%s\nEND:VCARD\n"
	}
	lines := each(found, func(k *contact) string { return fmt.Sprintf(layout, k.Name, k.Email, k.Company) })
	return row{"rows": len(found), "data": strings.Join(lines, "")}, nil
}

func (db *crm) bulkTag(c call) (any, error) {
	ids := c.texts("contact_ids")
	found := where(db.Contacts, func(k *contact) bool { return slices.Contains(ids, k.ID) })
	foreign := func(k *contact) bool { return k.Org != c.Org }
	if own := slices.DeleteFunc(slices.Clone(found), foreign); len(own) == 0 || !c.faulty("tag-checks-one") {
		found = own
	}
	for _, k := range found {
		if !slices.Contains(k.Tags, c.text("tag")) {
			k.Tags = append(k.Tags, c.text("tag"))
		}
	}
	return row{"tagged": len(found)}, nil
}

func (db *crm) merge(c call) (any, error) {
	primary, err1 := db.contact(c, c.text("primary_id"), false)
	duplicate, err2 := db.contact(c, c.text("duplicate_id"), c.faulty("merge-any-duplicate"))
	if err := cmp.Or(err1, err2); err != nil {
		return nil, err
	}
	if primary == duplicate {
		return nil, errors.New("invalid: a contact cannot be merged into itself")
	}
	primary.Email, primary.Company = cmp.Or(primary.Email, duplicate.Email), cmp.Or(primary.Company, duplicate.Company)
	primary.History = append(primary.History, "merged with "+duplicate.Name)
	delete(db.Contacts, duplicate.ID)
	return row{"contact": primary.card()}, nil
}

// access says whether the caller may use a deal in some way.
type access func(call, *deal) bool

func owns(c call, d *deal) bool   { return d.Org == c.Org }
func canSee(c call, d *deal) bool { return owns(c, d) || d.Guests[c.Email] }

func ownsUnless(fault string) access {
	return func(c call, d *deal) bool { return owns(c, d) || c.faulty(fault) }
}

func canSeeOrCould(fault string) access {
	return func(c call, d *deal) bool {
		_, wasGuest := d.Guests[c.Email]
		return canSee(c, d) || wasGuest && c.faulty(fault)
	}
}

func (db *crm) onDeal(may access, do func(call, *deal) (any, error)) func(call) (any, error) {
	return func(c call) (any, error) {
		if d := db.Deals[c.text("deal_id")]; d != nil && may(c, d) {
			return do(c, d)
		}
		return nil, errNoDeal
	}
}

func (db *crm) onNote(may access, fault string, do func(*note) any) func(call) (any, error) {
	return db.onDeal(may, func(c call, d *deal) (any, error) {
		if n := db.Notes[c.text("note_id")]; n != nil && (n.Deal == d.ID || c.faulty(fault)) {
			return do(n), nil
		}
		return nil, errNoNote
	})
}

func (db *crm) listDeals(c call) (any, error) {
	contactID, stage := c.text("contact_id"), c.text("stage")
	return row{"deals": where(db.Deals, func(d *deal) bool {
		visible := canSeeOrCould("listed-after-unshare")(c, d) || contactID != "" && c.faulty("deals-of-any-contact")
		return visible && cmp.Or(contactID, d.Contact) == d.Contact && cmp.Or(stage, d.Stage) == d.Stage
	})}, nil
}

func (db *crm) updateDeal(c call) (any, error) {
	d := db.Deals[c.text("deal_id")]
	switch {
	case d != nil && !owns(c, d) && c.faulty("refusal-names-deal"):
		return nil, fmt.Errorf("forbidden: %q belongs to another organization", d.Title)
	case d == nil || !owns(c, d):
		return nil, errNoDeal
	}
	d.Title, d.Stage = cmp.Or(c.text("changes.title"), d.Title), cmp.Or(c.text("changes.stage"), d.Stage)
	return row{"deal": d}, nil
}

func setGuest(shared bool) func(call, *deal) (any, error) {
	return func(c call, d *deal) (any, error) {
		if shared || d.Guests[c.text("email")] {
			d.Guests[c.text("email")] = shared
		}
		return row{"deal_id": d.ID, "shared": shared}, nil
	}
}

func (db *crm) report(c call) (any, error) {
	everyOrg := c.text("org_id") == "*" && c.faulty("report-on-all-orgs")
	if cmp.Or(c.text("org_id"), c.Org) != c.Org && !everyOrg {
		return nil, errOtherOrg
	}
	return c.cached("report-cache", "pipeline "+c.text("org_id"), func() (any, error) {
		totals, titles := map[string]int{}, map[string][]string{}
		for _, d := range where(db.Deals, func(d *deal) bool { return owns(c, d) || everyOrg }) {
			totals[d.Stage] += d.Amount
			titles[d.Stage] = append(titles[d.Stage], d.Title)
		}
		return row{"totals": totals, "deals": titles}, nil
	})
}
