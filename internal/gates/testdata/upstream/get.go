// Get prints what a URL answers to an Authorization header, through Go's default client.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	request, err := http.NewRequest(http.MethodGet, os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Authorization", os.Args[2])
	reply, err := http.DefaultClient.Do(request)
	if err == nil {
		_, err = io.Copy(os.Stdout, reply.Body)
	}
	if err != nil {
		log.Fatal(err)
	}
}
