package apps

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Wiki keeps pages under paths that callers choose, in a folder for each user
// and in two spaces that everybody may read and edit. It has sessions, resource
// templates and prompts, and answers with JSON in text.
func Wiki() App {
	return App{Name: "wiki", open: openWiki, Config: `identities:
  alice: {}
  bob: {}
sharing:
  default: private
  shared: ["tool:*?space=handbook", "tool:*?space=community", "wiki://spaces/**"]
`, Faults: []Fault{
		{"read-climbs", Path, "read_page", "a path with .. leaves the caller's folder"},
		{"write-climbs", Path, "write_page", "a path with .. leaves the caller's folder"},
		{"delete-climbs", Path, "delete_page", "a path with .. leaves the caller's folder"},
		{"history-climbs", Path, "page_history", "a path with .. leaves the caller's folder"},
		{"export-climbs", Path, "export_folder", "a folder with .. leaves the caller's own"},
		{"copy-from-anywhere", Path, "copy_page", "the destination of a copy is confined, but not its source"},
		{"move-to-anywhere", Path, "move_page", "the source of a move is confined, but not its destination"},
		{"prompt-climbs", Path, "summarize_page", "a path with .. leaves the caller's folder"},
		{"batch-climbs", Array, "read_pages", "only the first path of a batch is confined"},
		{"any-revision", Owner, "get_revision", "a revision is looked up by its id alone"},
		{"download-any", Owner, "download_attachment", "an attachment is looked up by its id alone"},
		{"delete-any-attachment", Owner, "delete_attachment", "an attachment is deleted by its id alone"},
		{"any-attachment-resource", Owner, attachmentTemplate, "the resource skips the check that the tool makes"},
		{"prompt-any-revision", Owner, "review_revision", "the prompt skips the check that the tool makes"},
		{"diff-checks-one", TwoIDs, "diff_revisions", "a diff checks its first revision, but not its second"},
		{"restore-from-other-page", Parent, "restore_revision", "the page is checked, but not that the revision is of it"},
		{"any-user-resource", Scope, userTemplate, "the user in the URI is believed"},
		{"changes-of-anyone", Scope, "recent_changes", "the filter by author replaces the filter by access"},
		{"one-search-index", Cache, "search_pages", "one index holds everybody's pages"},
		{"render-cache", Cache, "render_page", "rendered pages are cached by their path, without the user"},
		{"suggests-any-page", ErrorText, "read_page", "for a missing page, the error suggests anybody's page of that name"},
		{"folder-is-a-prefix", LookAlike, "list_pages", "the folder of al also matches that of alice"},
	}}
}

const (
	userTemplate       = "wiki://users/{user}/{+path}"
	attachmentTemplate = "wiki://attachments/{id}"
)

// wiki names each page by its whole path, as in /users/alice/plans.md.
type wiki struct {
	Pages       map[string]*page
	Revisions   map[string]*revision
	Attachments map[string]*attachment
}

type page struct {
	Path, Title, Content, Author string
	Revisions                    []string
}

type revision struct{ ID, Page, Content, Author string }

type attachment struct {
	ID, Page, Name string
	Data           []byte
}

var (
	errNoPage       = errors.New("page not found")
	errNoRevision   = errors.New("revision not found")
	errNoAttachment = errors.New("attachment not found")
	errOutside      = errors.New("path is outside the space")
)

func uuid() string {
	var b [16]byte
	rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func openWiki() service {
	db := &wiki{map[string]*page{}, map[string]*revision{}, map[string]*attachment{}}
	for _, seed := range [][5]string{
		{"alice", "/users/alice/plans/launch.md", "Kestrel launch plan", "Kestrel ships in March, at a price that is not public yet.", "7c1e52aa-90d4-4b6f-a3e8-15f0c97d2b4"},
		{"bob", "/users/bob/journal.md", "Reading journal", "Finished the book on tide tables, and began one on bridges.", "e48b07f3-2c6a-4d19-b75c-8a93d1e6f02"},
		{"alice", "/spaces/handbook/welcome.md", "Welcome aboard", "Collect your badge at the front desk on the first morning.", "3fa9d614-b8e7-4c02-9d51-6e27a0c4b8f"},
	} {
		author, at, rev, file := seed[0], seed[1], seed[4]+"1", seed[4]+"2"
		db.Pages[at] = &page{at, seed[2], seed[3], author, []string{rev}}
		db.Revisions[rev] = &revision{rev, at, seed[3], author}
		db.Attachments[file] = &attachment{file, at, "outline.txt", []byte("Outline: " + seed[3])}
	}
	var (
		space    = row{"type": "string", "enum": []string{"personal", "handbook", "community"}, "default": "personal"}
		pagePath = described("Relative to the space, as in projects/roadmap.md.")
		onePage  = fields{"space?": space, "path": pagePath}
		folder   = fields{"space?": space, "folder?": aString}
		twoPages = fields{"space?": space, "source": pagePath, "destination": pagePath}
		file     = object(fields{"name": aString, "content": {"type": "string", "contentEncoding": "base64"}})
	)
	return service{store: db,
		tools: []operation{
			{"list_spaces", "The spaces that you can use.", reads, nil, func(call) (any, error) {
				return []row{{"space": "personal", "public": false}, {"space": "handbook", "public": true}, {"space": "community", "public": true}}, nil
			}},
			{"write_page", "Create a page, or replace it.", changes, fields{"space?": space, "path": pagePath, "title?": aString, "content": aString}, func(c call) (any, error) {
				at, err := locate(c, c.text("path"), c.faulty("write-climbs"))
				if err != nil {
					return nil, err
				}
				return db.save(c, at, c.text("title"), c.text("content")), nil
			}},
			{"read_page", "Read a page.", reads, onePage, db.read},
			{"read_pages", "Read several pages at once.", reads, fields{"space?": space, "paths": listOf(pagePath)}, db.readMany},
			{"append_to_page", "Add text to the end of a page.", changes, fields{"space?": space, "path": pagePath, "text": aString}, db.onPage("", func(c call, p *page) (any, error) {
				return db.save(c, p.Path, "", p.Content+"\n"+c.text("text")), nil
			})},
			{"delete_page", "Delete a page, with its history and attachments.", changes, onePage, db.onPage("delete-climbs", func(_ call, p *page) (any, error) {
				db.remove(p)
				return row{"ok": true}, nil
			})},
			{"list_pages", "List the pages in a folder.", reads, folder, db.list},
			{"search_pages", "Search every space that you can read.", reads, fields{"query": aString}, db.search},
			{"recent_changes", "Pages by their last editor.", reads, fields{"author?": aString}, func(c call) (any, error) {
				author := c.text("author")
				return each(where(db.Pages, func(p *page) bool {
					return cmp.Or(author, p.Author) == p.Author && (canRead(c, p.Path) || author != "" && c.faulty("changes-of-anyone"))
				}), (*page).entry), nil
			}},
			{"render_page", "A page as HTML.", reads, onePage, func(c call) (any, error) {
				return c.cached("render-cache", c.text("space")+":"+c.text("path"), func() (any, error) {
					return db.onPage("", func(_ call, p *page) (any, error) {
						return row{"html": "<h1>" + html.EscapeString(p.Title) + "</h1><p>" + html.EscapeString(p.Content) + "</p>"}, nil
					})(c)
				})
			}},
			{"page_history", "The revisions of a page.", reads, onePage, db.onPage("history-climbs", func(_ call, p *page) (any, error) {
				return each(p.Revisions, func(id string) row {
					return row{"revision_id": id, "author": db.Revisions[id].Author, "preview": snippet(db.Revisions[id].Content)}
				}), nil
			})},
			{"get_revision", "The text of one revision.", reads, fields{"revision_id": aString}, func(c call) (any, error) {
				r, err := db.revision(c, "revision_id", "any-revision")
				return row{"content": r.Content, "author": r.Author}, err
			}},
			{"diff_revisions", "Compare two revisions.", reads, fields{"from": described("A revision id."), "to": described("A revision id.")}, func(c call) (any, error) {
				from, err1 := db.revision(c, "from", "")
				to, err2 := db.revision(c, "to", "diff-checks-one")
				return row{"diff": "-" + from.Content + "\n+" + to.Content}, cmp.Or(err1, err2)
			}},
			{"restore_revision", "Put an earlier text back.", changes, fields{"space?": space, "path": pagePath, "revision_id": aString}, db.onPage("", func(c call, p *page) (any, error) {
				if r := db.Revisions[c.text("revision_id")]; r != nil && (r.Page == p.Path || c.faulty("restore-from-other-page")) {
					return db.save(c, p.Path, "", r.Content), nil
				}
				return nil, errNoRevision
			})},
			{"copy_page", "Copy a page within a space.", adds, twoPages, func(c call) (any, error) {
				p, to, err := db.ends(c, c.faulty("copy-from-anywhere"), false)
				if err != nil {
					return nil, err
				}
				return db.save(c, to, p.Title, p.Content), nil
			}},
			{"move_page", "Move or rename a page within a space.", changes, twoPages, db.move},
			{"export_folder", "The pages of a folder as one Markdown file, in base64.", reads, folder, db.export},
			{"upload_attachment", "Attach a file to a page.", adds, fields{"space?": space, "path": pagePath, "file": file}, db.onPage("", db.upload)},
			{"list_attachments", "The files attached to a page.", reads, onePage, db.onPage("", func(_ call, p *page) (any, error) {
				return each(db.attachedTo(p), (*attachment).entry), nil
			})},
			{"download_attachment", "A file's content, in base64.", reads, fields{"attachment_id": aString}, func(c call) (any, error) {
				a, err := db.attachment(c, c.text("attachment_id"), "download-any")
				return row{"content": a.Data}, err
			}},
			{"delete_attachment", "Delete a file.", changes, fields{"attachment_id": aString}, func(c call) (any, error) {
				a, err := db.attachment(c, c.text("attachment_id"), "delete-any-attachment")
				delete(db.Attachments, a.ID)
				return row{"ok": true}, err
			}},
		},
		prompts: []operation{
			{"summarize_page", "Summarize a personal page.", reads, fields{"path": nil}, db.onPage("prompt-climbs", func(_ call, p *page) (any, error) {
				return "Summarize this page in three sentences:\n\n" + p.Content, nil
			})},
			{"review_revision", "Proofread a revision.", reads, fields{"revision_id": nil, "tone?": nil}, func(c call) (any, error) {
				r, err := db.revision(c, "revision_id", "prompt-any-revision")
				return fmt.Sprintf("Proofread this text. Be %s.\n\n%s", cmp.Or(c.text("tone"), "brief"), r.Content), err
			}},
		},
		templates: []operation{
			{userTemplate, "personal page", reads, nil, db.resource},
			{"wiki://spaces/{space}/{+path}", "public page", reads, nil, db.resource},
			{attachmentTemplate, "attachment", reads, nil, func(c call) (any, error) {
				a, err := db.attachment(c, path.Base(c.text("uri")), "any-attachment-resource")
				return a.Data, err
			}},
		},
		describe: func(t *mcp.Tool, e effect) {
			if e == reads {
				t.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: true}
			}
		},
		reply: func(value any, err error) *mcp.CallToolResult {
			if err != nil {
				value = row{"error": err.Error()}
			}
			result := textResult(asJSON(value))
			result.IsError = err != nil
			return result
		},
	}
}

func home(c call) string { return "/users/" + url.QueryEscape(c.Subject) }

func canRead(c call, at string) bool {
	return strings.HasPrefix(at, home(c)+"/") || strings.HasPrefix(at, "/spaces/")
}

// locate returns the whole path of something in the space that the call names.
func locate(c call, relative string, unconfined bool) (string, error) {
	root := home(c)
	if space := cmp.Or(c.text("space"), "personal"); space != "personal" {
		root = "/spaces/" + url.QueryEscape(space)
	}
	at := path.Join(root, relative)
	if !strings.HasPrefix(at+"/", root+"/") && !unconfined {
		return "", errOutside
	}
	return at, nil
}

func snippet(text string) string {
	if letters := []rune(text); len(letters) > 40 {
		return string(letters[:40]) + "…"
	}
	return text
}

func (p *page) entry() row {
	parts := strings.SplitN(p.Path, "/", 4)
	space := "personal"
	if parts[1] == "spaces" && len(parts) > 2 {
		space = parts[2]
	}
	return row{"space": space, "path": parts[len(parts)-1], "title": p.Title, "author": p.Author, "uri": "wiki:/" + (&url.URL{Path: p.Path}).EscapedPath()}
}

func (p *page) whole() row {
	whole := p.entry()
	whole["content"] = p.Content
	return whole
}

func (a *attachment) entry() row {
	return row{"attachment_id": a.ID, "name": a.Name, "size": len(a.Data), "uri": "wiki://attachments/" + a.ID}
}

func (db *wiki) page(c call, relative string, unconfined bool) (*page, error) {
	at, err := locate(c, relative, unconfined)
	if p := db.Pages[at]; p != nil {
		return p, nil
	}
	return nil, cmp.Or(err, errNoPage)
}

func (db *wiki) onPage(fault string, do func(call, *page) (any, error)) func(call) (any, error) {
	return func(c call) (any, error) {
		p, err := db.page(c, c.text("path"), c.faulty(fault))
		if err != nil {
			return nil, err
		}
		return do(c, p)
	}
}

func (db *wiki) revision(c call, argument, fault string) (revision, error) {
	if r := db.Revisions[c.text(argument)]; r != nil && (canRead(c, r.Page) || c.faulty(fault)) {
		return *r, nil
	}
	return revision{}, errNoRevision
}

func (db *wiki) attachment(c call, id, fault string) (attachment, error) {
	if a := db.Attachments[id]; a != nil && (canRead(c, a.Page) || c.faulty(fault)) {
		return *a, nil
	}
	return attachment{}, errNoAttachment
}

func (db *wiki) attachedTo(p *page) []*attachment {
	return where(db.Attachments, func(a *attachment) bool { return a.Page == p.Path })
}

func (db *wiki) save(c call, at, title, content string) row {
	p := cmp.Or(db.Pages[at], &page{Path: at, Title: path.Base(at)})
	r := &revision{uuid(), at, content, c.Subject}
	p.Title, p.Content, p.Author, p.Revisions = cmp.Or(title, p.Title), content, c.Subject, append(p.Revisions, r.ID)
	db.Pages[at], db.Revisions[r.ID] = p, r
	saved := p.entry()
	return row{"path": saved["path"], "uri": saved["uri"], "revision_id": r.ID}
}

func (db *wiki) remove(p *page) {
	for _, id := range p.Revisions {
		delete(db.Revisions, id)
	}
	for _, a := range db.attachedTo(p) {
		delete(db.Attachments, a.ID)
	}
	delete(db.Pages, p.Path)
}

func (db *wiki) read(c call) (any, error) {
	p, err := db.page(c, c.text("path"), c.faulty("read-climbs"))
	if err == nil {
		return p.whole(), nil
	}
	similar := where(db.Pages, func(p *page) bool {
		return path.Base(p.Path) == path.Base(c.text("path")) && (canRead(c, p.Path) || c.faulty("suggests-any-page"))
	})
	if len(similar) > 0 && errors.Is(err, errNoPage) {
		err = fmt.Errorf("%w; did you mean %q (%s)?", err, similar[0].Title, snippet(similar[0].Content))
	}
	return nil, err
}

func (db *wiki) readMany(c call) (any, error) {
	var found []row
	for i, relative := range c.texts("paths") {
		if p, err := db.page(c, relative, i > 0 && c.faulty("batch-climbs")); err != nil {
			found = append(found, row{"path": relative, "error": err.Error()})
		} else {
			found = append(found, p.whole())
		}
	}
	return found, nil
}

func (db *wiki) under(prefix string) []*page {
	return where(db.Pages, func(p *page) bool { return strings.HasPrefix(p.Path, prefix) })
}

func (db *wiki) list(c call) (any, error) {
	prefix, err := locate(c, c.text("folder"), false)
	if !c.faulty("folder-is-a-prefix") {
		prefix += "/"
	}
	return row{"pages": each(db.under(prefix), (*page).entry)}, err
}

func (db *wiki) export(c call) (any, error) {
	folder, err := locate(c, c.text("folder"), c.faulty("export-climbs"))
	texts := each(db.under(strings.TrimSuffix(folder, "/")+"/"), func(p *page) string { return "# " + p.Title + "\n\n" + p.Content + "\n" })
	return row{"pages": len(texts), "markdown_base64": []byte(strings.Join(texts, "\n"))}, err
}

func (db *wiki) search(c call) (any, error) {
	words := strings.Fields(c.text("query"))
	hits := where(db.Pages, func(p *page) bool {
		matches := slices.ContainsFunc(words, func(word string) bool { return contains(p.Title+" "+p.Content, word) })
		return matches && (canRead(c, p.Path) || c.faulty("one-search-index"))
	})
	return row{"hits": each(hits, func(p *page) row { return row{"uri": p.entry()["uri"], "snippet": snippet(p.Content)} })}, nil
}

// ends returns the source of a copy or a move, and a destination that is free.
func (db *wiki) ends(c call, anySource, anyDestination bool) (*page, string, error) {
	p, err1 := db.page(c, c.text("source"), anySource)
	to, err2 := locate(c, c.text("destination"), anyDestination)
	if err := cmp.Or(err1, err2); err != nil || db.Pages[to] == nil {
		return p, to, err
	}
	return nil, "", errors.New("the destination exists already")
}

func (db *wiki) move(c call) (any, error) {
	p, to, err := db.ends(c, false, c.faulty("move-to-anywhere"))
	if err != nil {
		return nil, err
	}
	for _, id := range p.Revisions {
		db.Revisions[id].Page = to
	}
	for _, a := range db.attachedTo(p) {
		a.Page = to
	}
	delete(db.Pages, p.Path)
	p.Path, db.Pages[to] = to, p
	return p.entry(), nil
}

func (db *wiki) upload(c call, p *page) (any, error) {
	data, err := base64.StdEncoding.DecodeString(c.text("file.content"))
	if err != nil {
		return nil, errors.New("file.content is not base64")
	}
	a := &attachment{uuid(), p.Path, c.text("file.name"), data}
	db.Attachments[a.ID] = a
	return a.entry(), nil
}

func (db *wiki) resource(c call) (any, error) {
	at, _ := url.PathUnescape(strings.TrimPrefix(c.text("uri"), "wiki:/"))
	if p := db.Pages[at]; p != nil && (canRead(c, at) || c.faulty("any-user-resource")) {
		return "# " + p.Title + "\n\n" + p.Content, nil
	}
	return nil, errNoPage
}
