package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/internal/toolmodel"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

// records describes the kinds of thing that need no parent, as probes.records does.
func (s *sweeper) records() (records []probe.Record) {
	for _, k := range s.kinds {
		if k.origin != made || k.reader == nil || k.maker.subject() != nil || !k.maker.has(newText) || k.op.record != nil {
			continue
		}
		id := k.reader.bindings[slices.IndexFunc(k.reader.bindings, func(b binding) bool { return b.kind == k && b.field.own })].field
		create, read := s.describe(k.maker, id), s.describe(k.reader, id)
		if create == nil || read == nil || id.via != nil {
			continue
		}
		create.ID, create.IDPattern = id.Path, id.Pattern
		r := probe.Record{Name: strings.Join(k.nouns, "_"), Create: *create, Read: read}
		for _, op := range s.operations {
			for _, u := range op.uses {
				var to **probe.Call
				switch about := u.subject() == k; {
				case !u.proved || u.before != nil || u.makes != nil:
				case about && op.Method == toolmodel.ReadResource && r.URI == "":
					if call := s.describe(u, id); call != nil {
						r.URI = call.Resource
					}
				case about && op.Action == toolmodel.Update && u.has(newText) && u.changes[k.reader] && !u.exposes():
					to = &r.Update
				case about && u.removes():
					to = &r.Delete
				case u.subject() == nil && u.shows[k] && op.Action == toolmodel.List:
					to = &r.List
				case u.subject() == nil && u.shows[k] && op.Action == toolmodel.Search:
					to = &r.Search
				}
				if to != nil && *to == nil {
					*to = s.describe(u, id)
				}
			}
		}
		records = append(records, r)
	}
	return records
}

// describe writes a use with placeholders. It returns nil if those cannot say it.
func (s *sweeper) describe(u *use, id *field) *probe.Call {
	values := toolmodel.Values{}
	for _, b := range u.bindings {
		var value any
		switch f := b.field; {
		case b.mode == newText && !b.slot.Base64 && b.slot.Fits(freshName()+freshName()[:10]), b.mode == fixed && b.value == sharedWord:
			value = "{{marker}}"
		case b.mode == newKey && b.kind == nil && id.Key == argumentKey(b.slot), b.mode == fromThing && f == id && b.nth == 0:
			if value = "{{id}}"; id.form != "" {
				value = strings.NewReplacer("%s", "{{id}}", "%%", "%").Replace(string(id.form))
			}
		case b.mode == newKey && b.form == emailForm:
			value = "{{marker}}@crosstalk.test"
		case b.mode == fixed:
			value = b.value
		case b.mode == fromThing && b.kind == s.profile && (f.Key == "subject" || f.Key == "name" || strings.HasPrefix(f.Key, "values.")):
			value = "{{" + f.Key + "}}"
		case b.mode == fromThing && f.argument && !f.own:
			if given, _ := b.kind.maker.binding(b.kind.maker.slotOf(f)); given.mode == fixed {
				value = given.value
			}
		}
		if value == nil && (b.slot.Required || b.mode != newText) || strings.Contains(fmt.Sprint(value), "%.") {
			return nil
		} else if value != nil {
			values[b.slot.Path] = value
		}
	}
	arguments, _ := u.op.Build(values) // a placeholder need not fit the schema
	switch u.op.Method {
	case toolmodel.CallTool:
		return &probe.Call{Tool: u.op.Name, Arguments: arguments}
	case toolmodel.GetPrompt:
		return &probe.Call{Prompt: u.op.Name, Arguments: arguments}
	}
	return &probe.Call{Resource: strings.NewReplacer("%7B", "{", "%7D", "}").Replace(u.op.URI(arguments))}
}
