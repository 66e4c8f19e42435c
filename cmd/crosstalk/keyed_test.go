package main

import (
	"context"
	"crypto/rand"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// keyedServer takes each user's key as the tool argument "who". With no address it is on stdio.
func keyedServer() {
	listen, leaky, sessions := flag.String("listen", "", ""), flag.Bool("leaky", false, ""), flag.Bool("sessions", false, "")
	api := flag.String("api", "", "the API at which each request's Authorization is checked")
	flag.Parse()
	caller := func(_ *mcp.CallToolRequest, in noteInput) string {
		if strings.HasPrefix(in.Who, "s3cret") {
			return in.Who
		}
		return ""
	}
	if *listen == "" {
		_ = notesOf(*leaky, caller).Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	notes := notesHandler(*leaky, *sessions, caller)
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if *api != "" && !apiAccepts(*api, r.Header.Get("Authorization")) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		notes.ServeHTTP(w, r)
	})))
}

func apiAccepts(api, authorization string) bool {
	req, _ := http.NewRequest(http.MethodGet, api+"/user", nil)
	req.Header.Set("Authorization", authorization)
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// keyedClient is a test suite for it. With each key in turn it opens a session,
// saves a note, and asks for every note so far.
func keyedClient() {
	ctx := context.Background()
	var ids []string
	for _, key := range strings.Fields(os.Getenv("KEYS")) {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "suite"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: os.Getenv("CROSSTALK_URL")}, nil)
		if err != nil {
			log.Fatal(err)
		}
		call := func(tool string, in any) *mcp.CallToolResult {
			result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: in})
			if err != nil {
				log.Fatal(err)
			}
			return result
		}
		saved := call("save_note", noteInput{Who: key, Text: rand.Text()})
		ids = append(ids, saved.StructuredContent.(map[string]any)["id"].(string))
		for _, id := range ids {
			call("get_note", noteInput{Who: key, ID: id})
		}
		call("version", struct{}{})
		if _, err := session.ListTools(ctx, nil); err != nil {
			log.Fatal(err)
		}
		session.Close()
	}
}
