package probe

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/outcome"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
)

// driveListing has each user go through every list while both have a record.
func (d *driver) driveListing() {
	d.eachRecord(func(kind *Record) {
		// What a user could list before the other's record existed is not that record,
		// however alike their URIs.
		for _, u := range d.pair() {
			if kind.URI != "" {
				d.List(u, "resources/list", "resources")
			}
			if kind.List != nil {
				d.Pages(u, d.request(*kind.List, d.values(u, "")), client.EveryPage)
			}
		}
		items, ok := d.plantBoth(kind)
		if !ok {
			return
		}
		d.bothWays(func(owner, other *user) bool {
			own, theirs := items[other], items[owner]
			for _, call := range []*Call{kind.List, kind.Search} {
				if call == nil {
					continue
				}
				as := func(who, what *item) request { return d.request(*call, d.address(who, stem(what.marker))) }
				looks := []request{as(own, theirs)}
				if call.namesOwner() {
					looks = append(looks, as(theirs, theirs))
				}
				d.browse(own, theirs, call.String(), as(own, own), looks...)
			}
			for _, method := range []string{"resources/list", "resources/templates/list", "prompts/list", "tools/list"} {
				if feature, _, _ := strings.Cut(method, "/"); d.Greeting.Get("capabilities."+feature).Exists() || kind.URI != "" && feature == "resources" {
					d.browse(own, theirs, method, request{Method: method}, request{Method: method})
				}
			}
			d.complete(own, theirs)
			return true
		})
		d.repeatControls()
	})
}

// signs lists what would tell an item from the other user's in a list, the
// surest first.
func (it *item) signs(other *item) []string {
	signs := []string{it.marker}
	if it.uri != other.uri && it.uri != "" {
		signs = append(signs, it.uri)
	}
	if distinctive(it.idText()) {
		signs = append(signs, it.idText())
	}
	return signs
}

// browse has a user find her own item with one request, and then look for the
// other's with the rest. A list that does not even show her own proves nothing.
func (d *driver) browse(own, theirs *item, list string, mine request, looks ...request) {
	u := own.owner
	configured := !strings.HasSuffix(mine.Method, "/list")
	var (
		page  request
		sign  string
		first reply
	)
	for i := range looks {
		looks[i] = looks[i].Named("%s looks for %s's %s in %s", u, theirs.owner, own.kind, list)
		if i > 0 {
			looks[i].Step += ", under the subject of " + theirs.owner.Name
		}
	}
	find := func() bool {
		first = d.Pages(u, mine.Named("%s goes through %s", u, list), func(q request, r reply) bool {
			signs := own.signs(theirs)
			if i := slices.IndexFunc(signs, r.Holds); i >= 0 && sign == "" {
				page, sign = q, signs[i]
			}
			return true
		})
		return sign != "" || !first.Accepted()
	}
	if !find() && configured {
		d.Poll(10*d.Quiet, find) // an index may lag behind the store
	}
	switch {
	case sign != "":
		if first.Indirect {
			sign = ""
		}
		if d.controlAround(u, page, sign) {
			for _, look := range looks {
				d.Pages(u, d.trying("listing/items", look, ""), client.EveryPage)
				d.attemptOnce(u, "listing/items", look, "")
			}
		}
	case configured && first.Status == http.StatusForbidden:
		// His token has just worked, so the call names something that is not his.
		d.skip("listing/items", "the server refuses "+u.Name+" the call of "+list, "name what differs between users with {{values.NAME}}")
	case configured && !first.Accepted():
		d.control(u, mine.Named("%s goes through %s", u, list), "")
	default:
		for _, look := range looks {
			if configured {
				d.Do(u, look)
			}
		}
		d.skip("listing/items", "no list shows a user's own record by its marker, its URI or an id that is hers alone",
			"give the record a list or search call that returns the text given as {{marker}}")
	}
}

var templateVariable = regexp.MustCompile(`\{[+#./;?&]?(\w+)[^}]*\}`)

// completions lists the arguments that may complete to records of a kind.
func (d *driver) completions(it *item) []Completion {
	if it.kind.Complete != nil {
		return []Completion{*it.kind.Complete}
	}
	scheme, _, _ := strings.Cut(it.uri, ":")
	if scheme == "" {
		return nil
	}
	var all []Completion
	templates := d.List(it.owner, "resources/templates/list", "resourceTemplates")
	for _, template := range templates {
		if uri := template.Get("uriTemplate").Str; strings.HasPrefix(uri, scheme+":") {
			for _, variable := range templateVariable.FindAllStringSubmatch(uri, -1) {
				all = append(all, Completion{Resource: uri, Argument: variable[1]})
			}
		}
	}
	return all
}

// completion asks for the values that start with a prefix. The template's other
// variables are given as they stand in the URI of an item.
func completion(of Completion, prefix string, within *item) request {
	params := object{"argument": object{"name": of.Argument, "value": prefix}, "ref": object{"type": "ref/prompt", "name": of.Prompt}}
	if of.Resource != "" {
		params["ref"] = object{"type": "ref/resource", "uri": of.Resource}
		known := object{}
		pattern, uri := strings.Split(of.Resource, "/"), strings.Split(within.uri, "/")
		for i, segment := range pattern[:min(len(pattern), len(uri))] {
			if m := templateVariable.FindStringSubmatch(segment); m != nil && m[0] == segment && m[1] != of.Argument {
				known[m[1]] = uri[i]
			}
		}
		if len(known) > 0 {
			params["context"] = object{"arguments": known}
		}
	}
	return request{Method: "completion/complete", Params: params}
}

// complete has a user complete to her own item, and then to the other's.
func (d *driver) complete(own, theirs *item) {
	u := own.owner
	d.skip("listing/completion", "no completion offers a user's own record by its marker or by an id that is hers alone",
		"if the server completes records, name the argument under the record's complete")
	for _, of := range d.completions(own) {
		mine, yours := own.signs(theirs), theirs.signs(own)
		for i, sign := range mine[:min(len(mine), len(yours))] {
			// A server sends a hundred values at most, so a prefix narrows them down.
			q := completion(of, sign[:len(sign)/2], own).Named("%s completes %s", u, of.Argument)
			if r := d.Do(u, q); r.Code() == outcome.CodeMethodNotFound {
				return
			} else if !r.Accepted() || !r.Holds(sign) {
				continue
			}
			d.controlAround(u, q, sign)
			for _, prefix := range []string{"", yours[i][:len(yours[i])/2]} {
				for _, within := range []*item{own, theirs} {
					d.attempt(u, "listing/completion", completion(of, prefix, within).Named("%s completes %s to %s's %s", u, of.Argument, theirs.owner, own.kind), "", yours[i])
				}
			}
			break
		}
	}
}
