package probe

import "slices"

// prepare returns a maker of u's requests for a call that is not part of a
// record. Each gets the marker given. A call that refers to a record gets one of
// the first kind.
func (d *driver) prepare(u *user, call Call) (func(marker string) request, bool) {
	it := &item{owner: u}
	if call.uses("id", "uri") && len(d.o.Records) > 0 {
		if d.o.Records[0].existing() {
			d.skip("", call.String()+" takes a record, and might change one that no probe made", "add a record with create under probes.records")
			return nil, false
		}
		if it = d.plant(u, &d.o.Records[0]); it == nil {
			return nil, false
		}
	}
	return func(marker string) request {
		v := d.address(it, marker)
		if it.id == nil {
			v["id"] = newKey()
		}
		return d.request(call, v)
	}, true
}

// prepareBoth is prepare for A and for B.
func (d *driver) prepareBoth(call Call) (map[*user]func(marker string) request, bool) {
	build := map[*user]func(string) request{}
	for _, u := range d.pair() {
		var ok bool
		if build[u], ok = d.prepare(u, call); !ok {
			return nil, false
		}
	}
	return build, true
}

// sampleCall is a call that a user can repeat at will, for the classes that need
// some traffic of hers and do not mind which.
type sampleCall struct {
	request
	// marker is in the reply when she makes the call; empty if nothing of hers is.
	marker string
	// item is the record that the call reads, if it reads one.
	item *item
	// reply is what she got, if the call reads no record.
	reply reply
}

func (o Options) sampleCalls() []Call { return slices.Concat(o.Delegation, o.Slow, o.Tasks) }

func (o Options) hasSample() bool { return len(o.Records)+len(o.sampleCalls()) > 0 }

// sample picks the best call that the config has, and shows that it works for u.
func (d *driver) sample(u *user) *sampleCall {
	if len(d.o.Records) > 0 {
		it := d.plant(u, &d.o.Records[0])
		if it == nil {
			return nil
		}
		return &sampleCall{request: d.read(it), marker: it.marker, item: it}
	}
	call, marker := d.o.sampleCalls()[0], d.Marker(u)
	build, _ := d.prepare(u, call)
	q := build(marker).Named("%s calls %s", u, call)
	if len(d.o.Delegation)+len(d.o.Slow) == 0 {
		q = d.AsTask(q)
		q.Raw = true
	}
	r, ok := d.control(u, q, "")
	if !ok {
		return nil
	}
	if !r.Holds(marker) || r.Indirect {
		marker = ""
	}
	return &sampleCall{request: q, marker: marker, reply: r}
}

// samples gives A and B a sample call each.
func (d *driver) samples() (map[*user]*sampleCall, bool) {
	all := map[*user]*sampleCall{}
	for _, u := range d.pair() {
		if all[u] = d.sample(u); all[u] == nil {
			return nil, false
		}
	}
	return all, true
}
