# "goreleaser release --snapshot --clean" builds every archive into dist/.
version: 2
project_name: crosstalk

builds:
  - main: ./cmd/crosstalk
    binary: crosstalk
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{.Version}}"]
    mod_timestamp: "{{.CommitTimestamp}}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md, "docs/*"]

checksum:
  name_template: checksums.txt

release:
  draft: true
