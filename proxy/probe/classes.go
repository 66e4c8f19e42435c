package probe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// class is the probe of one leak class.
type class struct {
	name string
	// needs says what the options lack for it.
	needs func(Options) string
	drive func(*driver)
	// bothEras repeats it with sessions, on a server that also has those.
	bothEras bool
}

func unless(has bool, what string) string {
	if has {
		return ""
	}
	return what
}

func (o Options) anyRecord(match func(*Record) bool) bool {
	return slices.ContainsFunc(o.Records, func(r Record) bool { return match(&r) })
}

func needsRecord(o Options) string {
	return unless(len(o.Records) > 0, "a record under probes.records")
}

func needsSample(o Options) string {
	return unless(o.hasSample(), "a record under probes.records, or a call under probes.delegation, probes.slow or probes.tasks")
}

// overHTTP is the need of a class that has no meaning where each user has a
// process to herself.
func overHTTP(needs func(Options) string) func(Options) string {
	return func(o Options) string {
		if len(o.Command) > 0 {
			return "an HTTP target, since over stdio each user has a process of her own"
		}
		return needs(o)
	}
}

// classes lists the probes in the order in which they run. Delegation comes
// before the others that reach the upstream, so that it meets cold caches.
func classes() []class {
	return []class{
		{name: "data", needs: needsRecord, drive: (*driver).driveData},
		{name: "listing", needs: needsRecord, drive: (*driver).driveListing},
		{name: "write", drive: (*driver).driveWrite, needs: func(o Options) string {
			return unless(o.anyRecord(func(r *Record) bool { return r.overwritable() || r.Delete != nil && !r.existing() }), "a record with update or delete under probes.records")
		}},
		{name: "notification", drive: (*driver).driveNotification, bothEras: true, needs: func(o Options) string {
			return unless(len(o.Slow) > 0 || o.anyRecord(func(r *Record) bool { return r.URI != "" }), "a record with a uri under probes.records, or a call under probes.slow")
		}},
		{name: "delegation", drive: (*driver).driveDelegation, needs: func(o Options) string {
			if len(o.Delegation) == 0 {
				return "a call under probes.delegation"
			}
			return unless(len(o.Upstreams) > 0, "an entry under upstreams, for the server to call")
		}},
		{name: "response", drive: (*driver).driveResponse, bothEras: true, needs: overHTTP(func(o Options) string {
			return unless(len(o.Elicitations) > 0, needsSample(o))
		})},
		{name: "replay", needs: overHTTP(needsSample), drive: (*driver).driveReplay, bothEras: true},
		{name: "session", drive: (*driver).driveSession, bothEras: true, needs: overHTTP(func(Options) string { return "" })},
		{name: "task", drive: (*driver).driveTask, needs: func(o Options) string {
			return unless(len(o.Tasks) > 0, "a tool under probes.tasks")
		}},
		{name: "handle", drive: (*driver).driveHandle, needs: func(o Options) string {
			return unless(len(o.Handles) > 0 || o.anyRecord(func(r *Record) bool { return r.URI != "" || r.List != nil }), "an entry under probes.handles")
		}},
		{name: "elicitation", drive: (*driver).driveElicitation, needs: func(o Options) string {
			return unless(len(o.Elicitations) > 0, "a call under probes.elicitations")
		}},
		{name: "cache", drive: (*driver).driveCache, needs: func(o Options) string {
			return unless(len(o.Delegation)+len(o.Slow) > 0, needsRecord(o))
		}},
		{name: "credential", needs: needsSample, drive: (*driver).driveCredential},
		{name: "admission", needs: overHTTP(needsSample), drive: (*driver).driveAdmission},
	}
}

// choose checks the config and returns the classes to drive.
func (o Options) choose() ([]class, error) {
	if err := cmp.Or(o.Validate(), o.checkValues()); err != nil {
		return nil, err
	}
	all := classes()
	var known []string
	for _, c := range all {
		known = append(known, c.name)
	}
	for _, name := range o.Classes {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown class %q\nhint: %s; the classes are %s", name, nearest(name, known), strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(c class) bool { return len(o.Classes) > 0 && !slices.Contains(o.Classes, c.name) }), nil
}
