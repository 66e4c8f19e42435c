package probe

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/internal/client"
)

// mostIDsTried bounds the reads that it takes to learn where a result has its id.
const mostIDsTried = 4

// findID takes the id from a result, by the call's path and pattern or, if it
// has neither, from a field named id.
func (d *driver) findID(r reply, call Call) any {
	if d.Pretend != nil {
		return newKey()
	}
	var found gjson.Result
	switch {
	case call.ID != "":
		if found = client.Lookup(r.Result(), call.ID); !found.Exists() {
			found = r.Field(call.ID)
		}
	case call.IDPattern != "":
		found = gjson.Result{Type: gjson.String, Str: r.Text()}
	default:
		found = r.Field("id")
	}
	if call.IDPattern != "" {
		match := regexp.MustCompile(call.IDPattern).FindStringSubmatch(found.String())
		if match == nil {
			return nil
		}
		found = gjson.Result{Type: gjson.String, Str: match[min(1, len(match)-1)]}
	}
	if found.Type == gjson.JSON || found.String() == "" {
		return nil
	}
	return client.Scalar(found)
}

// likelyIDs lists the values of a result that look like ids, best first. There
// are none if the call says where its id is.
func likelyIDs(r reply, call Call) []toolmodel.Field {
	if call.ID != "" || call.IDPattern != "" {
		return nil
	}
	nouns := toolmodel.Words(call.Tool)
	rank := func(f toolmodel.Field) int {
		if about := f.Nouns(); len(about) > 0 {
			return 2 * min(1, toolmodel.Overlap(about, nouns))
		}
		return 1 + min(1, toolmodel.Overlap(toolmodel.Words(f.Key), nouns))
	}
	fields := slices.DeleteFunc(toolmodel.ReadReply(r.Result()).Fields, func(f toolmodel.Field) bool { return !f.Refers() })
	slices.SortStableFunc(fields, func(a, b toolmodel.Field) int { return cmp.Compare(rank(b), rank(a)) })
	return fields
}

// onlyID returns the likely value if there is just one.
func onlyID(likely []toolmodel.Field) any {
	if len(likely) != 1 {
		return nil
	}
	return likely[0].Value
}

// learnID finds the id among the likely values: of several, it is the one by which
// the owner reads her new record.
func (d *driver) learnID(it *item, created reply) any {
	likely := slices.DeleteFunc(likelyIDs(created, it.kind.Create), func(f toolmodel.Field) bool { return f.Text() == it.marker })
	// By a read that takes no id, any value would seem to work.
	if read := it.kind.Read; len(likely) == 1 || read != nil && !read.uses("id", "uri") {
		return onlyID(likely)
	}
	// The place that worked last comes first, but proves nothing: "Saved 1 memo as #1".
	if i := slices.IndexFunc(likely, func(f toolmodel.Field) bool { return f.Key == d.idKeys[it.kind] }); i > 0 {
		likely[0], likely[i] = likely[i], likely[0]
	}
	for _, f := range likely[:min(len(likely), mostIDsTried)] {
		tried := d.itemAt(it.owner, it.kind, f.Value)
		tried.marker = it.marker
		if r := d.Do(it.owner, d.read(tried).Named("%s looks for the id of %s", it.owner, it.kind)); r.Accepted() && r.Holds(it.marker) {
			d.idKeys[it.kind] = f.Key
			return f.Value
		}
	}
	return nil
}

func (d *driver) noID(step, key string, r reply) {
	cause := "the result holds no id where the config looks for it"
	if fields := r.Result().Get("structuredContent.@keys").Raw; len(fields) > len("[]") {
		cause += "; structuredContent has the fields " + client.Excerpt(fields)
	} else if text := client.Excerpt(r.Text()); text != "" {
		cause += "; its text is: " + text
	}
	d.stuck("", step, cause, "set id (a path such as structuredContent.id or content.0.text.id) or id_pattern in "+key)
}
