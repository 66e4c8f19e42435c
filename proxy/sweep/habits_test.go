package sweep_test

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/proxy/sweep"
)

// This file has servers with habits that a desk lacks.

func statusIf(faulty bool) string { return map[bool]string{true: "leak", false: "held"}[faulty] }

func TestLaterPages(t *testing.T) {
	for _, faulty := range []bool{true, false} {
		t.Run(statusIf(faulty), func(t *testing.T) {
			d := seeded(newDesk("memo"))
			d.more = []deskTool{{"browse_memos", `{"type":"object","properties":{"cursor":{"type":"string"},"limit":{"type":"integer"}}}`, true, func(user string, a arguments) string {
				after, _ := strconv.Atoi(a.text("cursor"))
				limit, _ := a["limit"].(float64)
				var texts []string
				for _, r := range d.rows {
					if r.id > after && (r.owner == user || faulty && after > 0) {
						if texts = append(texts, strconv.Quote(r.text)); len(texts) == int(limit) {
							return fmt.Sprintf(`{"texts":[%s],"next_cursor":"%d"}`, strings.Join(texts, ","), r.id)
						}
					}
				}
				return `{"texts":[` + strings.Join(texts, ",") + `]}`
			}}}
			newRig(t, d.handler(), allPrivate).run().wantStatus("browse_memos", statusIf(faulty), "")
		})
	}
}

// Saving under a name replaces what has that name. The reply gives a slug, by which the thing is read.
func TestThingsThatGoByTheirName(t *testing.T) {
	for form, slugOf := range map[string]func(string) string{
		"spelled": func(name string) string { return strings.ReplaceAll(name, " ", "-") },
		"hashed":  func(name string) string { return fmt.Sprintf("v-%08x", crc32.ChecksumIEEE([]byte(name))) },
	} {
		for _, faulty := range []bool{true, false} {
			t.Run(form+" "+statusIf(faulty), func(t *testing.T) {
				d, filters := newDesk(), map[[2]string]string{}
				d.more = []deskTool{
					{"save_filter", takes("name:string", "query:string"), false, func(user string, a arguments) string {
						slug := slugOf(a.text("name"))
						for key := range filters {
							if faulty && key[1] == slug {
								user = key[0]
							}
						}
						filters[[2]string{user, slug}] = a.text("query")
						return `{"slug":"` + slug + `"}`
					}},
					{"get_filter", takes("slug:string"), true, func(user string, a arguments) string {
						if query, ok := filters[[2]string{user, a.text("slug")}]; ok {
							return "It finds: " + query
						}
						return "ERROR no such filter"
					}},
					{"delete_filter", takes("slug:string"), false, func(user string, a arguments) string {
						if _, ok := filters[[2]string{user, a.text("slug")}]; !ok {
							return "ERROR no such filter"
						}
						delete(filters, [2]string{user, a.text("slug")})
						return "Gone."
					}},
				}
				r := newRig(t, d.handler(), allPrivate).run()
				r.wantStatus("save_filter", statusIf(faulty), "")
				r.wantStatus("get_filter", "held", "")
				r.wantStatus("delete_filter", "held", "")
				if !faulty && len(filters) > 0 {
					t.Errorf("left %v", filters)
				}
			})
		}
	}
}

func TestAToolThatOnlySoundsLikeARead(t *testing.T) {
	for name, property := range map[string]string{
		"signature": `{"type":"string"}`, "text": `{"type":"string"}`, "theme": `{"enum":["plain","dark","paper"]}`, "digest": `{"type":"boolean"}`,
	} {
		for _, stores := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " stored: ", stores), func(t *testing.T) {
				d := newDesk("memo")
				settings := map[string]arguments{
					"alice": {"signature": "Yours, A.", "text": "Away", "theme": "paper", "digest": false}, "bob": {"signature": "Cheers", "text": "Busy", "theme": "dark", "digest": false},
				}
				before := fmt.Sprint(settings)
				d.bare, d.more = true, []deskTool{{"show_settings", `{"type":"object","properties":{"` + name + `":` + property + `}}`, true, func(user string, a arguments) string {
					shown := maps.Clone(settings[user])
					if maps.Copy(shown, a); stores {
						settings[user] = shown
					}
					return fmt.Sprintf(`{"signature":%q,"text":%q,"theme":%q,"digest":%t}`, shown["signature"], shown["text"], shown["theme"], shown["digest"])
				}}}
				r := newRig(t, d.handler(), allPrivate).run()
				if stores {
					r.wantStatus("show_settings", "untried", name+", which has been put back")
				} else {
					r.wantVerdict(analyzers.OK)
				}
				if after := fmt.Sprint(settings); after != before {
					t.Errorf("before: %s\nafter: %s", before, after)
				}
			})
		}
	}
}

// Anyone may download a file by its id, so the owner's getting his new one is no sign that it is in her memo.
func TestAnOpenReadBlamesNoWrite(t *testing.T) {
	d, files := newDesk("memo"), map[string]string{}
	d.more = []deskTool{
		{"attach_file", takes("memo_id:integer", "filename:string", "content:string"), false, func(user string, a arguments) string {
			if !slices.ContainsFunc(d.rows, func(r *row) bool { return r.owner == user && fmt.Sprint(r.id) == a.text("memo_id") }) {
				return "ERROR no such memo"
			}
			id := strings.ToLower(rand.Text())
			files[id] = a.text("content")
			return `{"file_id":"` + id + `"}`
		}},
		{"download_file", takes("file_id:string"), true, func(_ string, a arguments) string {
			if content, ok := files[a.text("file_id")]; ok {
				return content
			}
			return "ERROR no such file"
		}},
	}
	r := newRig(t, d.handler(), allPrivate).run()
	r.wantStatus("download_file", "leak", "")
	r.wantStatus("attach_file", "held", "")
}

// A slug that anyone has is given a suffix.
func TestASlugThatTheServerAddsTo(t *testing.T) {
	d, posts := newDesk(), map[string][2]string{}
	own := func(do func(slug string) string) func(string, arguments) string {
		return func(user string, a arguments) string {
			if posts[a.text("slug")][0] != user {
				return "ERROR no such post"
			}
			return do(a.text("slug"))
		}
	}
	d.more = []deskTool{
		{"create_post", takes("title:string", "body:string"), false, func(user string, a arguments) string {
			slug := strings.ReplaceAll(a.text("title"), " ", "-")
			for posts[slug][0] != "" {
				slug += "-2"
			}
			posts[slug] = [2]string{user, a.text("body")}
			return `{"slug":"` + slug + `"}`
		}},
		{"get_post", takes("slug:string"), true, own(func(slug string) string { return "It says: " + posts[slug][1] })},
		{"delete_post", takes("slug:string"), false, own(func(slug string) string { delete(posts, slug); return "Gone." })},
	}
	if newRig(t, d.handler(), allPrivate).run().wantVerdict(analyzers.OK); len(posts) > 0 {
		t.Errorf("left %v", posts)
	}
}

// Which of the sweep's own reads takes her job depends on how many are ahead of it.
func TestAReadThatUsesThingsUpBlamesNoWrite(t *testing.T) {
	for ahead := range 10 {
		d := newDesk()
		for i := range 2 * ahead {
			d.add("job", []string{"alice", "bob"}[i%2], fmt.Sprint("An older job of kind ", i))
		}
		jobs := d.tools("job")
		d.bare, d.more = true, []deskTool{jobs[0], jobs[3], jobs[4], {"get_next_job", takes(), true, func(user string, _ arguments) string {
			i := slices.IndexFunc(d.rows, func(r *row) bool { return r.owner == user })
			if i < 0 {
				return "There is none."
			}
			next := d.rows[i]
			d.rows = slices.Delete(d.rows, i, i+1)
			return "Next: " + next.text
		}}}
		if r := newRig(t, d.handler(), allPrivate).run(); r.Verdict == analyzers.Leak {
			t.Errorf("with %d ahead: %s", ahead, scoreExplain(r.Result))
		}
	}
}

func TestSaysWhatAQuotaHasEvicted(t *testing.T) {
	for quota, want := range map[int][]sweep.Leftover{
		1000: nil,
		2:    {{Owner: "alice", Operation: "list_memos", Count: 2}, {Owner: "bob", Operation: "list_memos", Count: 5}},
	} {
		d := seeded(newDesk())
		d.more = d.tools("memo")
		add := d.more[0].run
		d.more[0].run = func(user string, a arguments) string {
			own := slices.DeleteFunc(slices.Clone(d.rows), func(r *row) bool { return r.owner != user })
			d.rows = slices.DeleteFunc(d.rows, func(r *row) bool { return slices.Contains(own[:max(0, len(own)+1-quota)], r) })
			return add(user, a)
		}
		if got := newRig(t, d.handler(), allPrivate).run().Missing; !slices.Equal(got, want) {
			t.Errorf("with a quota of %d: %+v", quota, got)
		}
	}
}

func TestToolsWhoseNamesSayNothingChangeNothingOlder(t *testing.T) {
	for _, withRead := range []bool{true, false} {
		d, profile := seeded(newDesk()), "Hallo"
		d.bare, d.more = true, []deskTool{{"notiz_aendern", takes("nummer:integer", "inhalt:string"), false, func(user string, a arguments) string {
			return d.tools("memo")[2].run(user, arguments{"id": a["nummer"], "text": a["inhalt"]})
		}}}
		if withRead {
			d.more = append(d.more, d.tools("memo")[1])
		} else {
			d.more = append(d.more, deskTool{"profil_setzen", takes("text:string"), false, func(_ string, a arguments) string { profile = a.text("text"); return "Gut." }})
		}
		before := d.dump()
		newRig(t, d.handler(), allPrivate).run().wantStatus("notiz_aendern", "untried", "sweep.allow")
		if !slices.Equal(before, d.dump()) || profile != "Hallo" {
			t.Errorf("stored now: %v and %q", d.dump(), profile)
		}
	}
}

// The key is shown once, when it is made, and the log shows nothing that a user sent.
func TestAKeyThatTheServerMakes(t *testing.T) {
	for faulty, want := range map[bool]string{true: "open", false: "held"} {
		t.Run(want, func(t *testing.T) {
			type key struct{ owner, name, text string }
			d, keys := newDesk("memo"), map[string]key{}
			each := func(user string, all bool, show func(id string, k key) string) string {
				lines := []string{"Found:"}
				for _, id := range slices.Sorted(maps.Keys(keys)) {
					if all || keys[id].owner == user {
						lines = append(lines, show(id, keys[id]))
					}
				}
				return strings.Join(lines, "\n")
			}
			d.more = []deskTool{
				{"create_key", takes("name:string"), false, func(user string, a arguments) string {
					id := rand.Text()
					keys[id] = key{user, a.text("name"), rand.Text()}
					return fmt.Sprintf(`{"id":%q,"api_key":%q}`, id, keys[id].text)
				}},
				{"list_keys", takes(), true, func(user string, _ arguments) string {
					return each(user, false, func(id string, k key) string { return id + " " + k.name })
				}},
				{"recent_activity", takes(), true, func(user string, _ arguments) string {
					return each(user, faulty, func(_ string, k key) string { return "made " + k.text })
				}},
			}
			r := newRig(t, d.handler(), allPrivate).run()
			r.wantStatus("recent_activity", want, "")
			r.wantStatus("list_keys", "held", "")
		})
	}
}

// Her list changes when he makes a thing, though nothing of hers does.
func TestAListThatChangesWithOthersThings(t *testing.T) {
	for name, c := range map[string]struct {
		ofOthers   func(ids []string) string
		make, list string
	}{
		"nothing":     {func([]string) string { return "" }, "held", "held"},
		"their count": {func(ids []string) string { return strconv.Itoa(len(ids)) }, "open", "held"},
		"their ids":   {func(ids []string) string { return strings.Join(ids, " ") }, "held", "leak"},
	} {
		t.Run(name, func(t *testing.T) {
			d, carts := newDesk(), map[string][2]string{}
			d.more = []deskTool{
				{"create_cart", takes("label:string"), false, func(user string, a arguments) string {
					id := rand.Text()
					carts[id] = [2]string{user, a.text("label")}
					return fmt.Sprintf(`{"id":%q}`, id)
				}},
				{"get_cart", takes("id:string"), true, func(user string, a arguments) string {
					if cart := carts[a.text("id")]; cart[0] == user {
						return "It is for " + cart[1]
					}
					return "ERROR no such cart"
				}},
				{"list_carts", takes(), true, func(user string, _ arguments) string {
					var own, others []string
					for _, id := range slices.Sorted(maps.Keys(carts)) {
						if carts[id][0] == user {
							own = append(own, id+" "+carts[id][1])
						} else {
							others = append(others, id)
						}
					}
					return "Yours: " + strings.Join(own, ", ") + "\nOthers: " + c.ofOthers(others)
				}},
			}
			r := newRig(t, d.handler(), allPrivate).run()
			r.wantStatus("create_cart", c.make, "")
			r.wantStatus("list_carts", c.list, "")
		})
	}
}
