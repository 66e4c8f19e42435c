package main

import (
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/crosstalk/crosstalk/internal/practice"
)

// httpServer is a user's server, for serve to start: the practice server, set up
// by ISSUER and ORDERS_URL.
func httpServer() {
	listen, fault := flag.String("listen", "", ""), flag.String("fault", "", "")
	flag.Parse()
	issuer := os.Getenv("ISSUER")
	if _, err := practice.Start(practice.Options{
		Listen: *listen, Fault: practice.Fault(*fault), Audience: "http://" + *listen + "/mcp",
		Issuers:  []practice.Issuer{{Name: issuer, JWKS: issuer + "/jwks", TokenURL: issuer + "/token"}},
		Upstream: os.Getenv("ORDERS_URL"), UpstreamAudience: "https://orders.example.com",
	}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("serving")
	select {}
}
