package upstream

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync"
)

// streamParameter names the session in the endpoint of the 2024-11-05 transport.
const streamParameter = "session_id"

// streams holds the open event streams of the 2024-11-05 transport, by session.
type streams struct{ open sync.Map }

type stream struct {
	replies chan []byte
	ended   <-chan struct{}
}

// serve announces a new session's endpoint, then sends its replies.
func (ss *streams) serve(w http.ResponseWriter, r *http.Request) {
	id := rand.Text()
	st := stream{replies: make(chan []byte), ended: r.Context().Done()}
	ss.open.Store(id, st)
	defer ss.open.Delete(id)

	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: endpoint\ndata: /messages?%s=%s\n\n", streamParameter, id)
	for http.NewResponseController(w).Flush() == nil {
		select {
		case data := <-st.replies:
			fmt.Fprintf(w, "event: message\ndata: %s\n\n", data)
		case <-st.ended:
			return
		}
	}
}

// deliver puts a reply on the stream of the session that asked, and no other.
func (ss *streams) deliver(w http.ResponseWriter, r *http.Request, id string, data []byte) {
	value, _ := ss.open.Load(id)
	if st, ok := value.(stream); ok {
		select {
		case st.replies <- data:
			w.WriteHeader(http.StatusAccepted)
			return
		case <-st.ended:
		case <-r.Context().Done():
		}
	}
	http.Error(w, "the session's stream has ended\nhint: open a new one with GET", http.StatusNotFound)
}
