package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// CA is the certificate authority under which TLS is intercepted.
type CA struct {
	cert     tls.Certificate
	certFile string
}

// LoadCA reads the CA in dir, and makes a new one there on first use. Its key,
// in ca-key.pem, is readable by the user alone; its certificate is in ca.pem.
func LoadCA(dir string) (*CA, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot find the CA's folder: %w\nhint: give it as an absolute path", err)
	}
	keyFile := filepath.Join(dir, "ca-key.pem")
	info, err := os.Stat(keyFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = createCA(keyFile)
	} else if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return nil, fmt.Errorf("other users can read the CA key %s\nhint: delete it to have a new one made, or run chmod 600 on it", keyFile)
	}
	var both []byte
	if err == nil {
		both, err = os.ReadFile(keyFile)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep a CA in %s: %w\nhint: make that a folder that you can read and write", dir, err)
	}

	const renew = "\nhint: delete it to have a new one made, and have your clients trust the new ca.pem"
	ca := &CA{certFile: filepath.Join(dir, "ca.pem")}
	if ca.cert, err = tls.X509KeyPair(both, both); err != nil || ca.cert.Leaf == nil || !ca.cert.Leaf.IsCA {
		return nil, fmt.Errorf("%s does not hold a CA certificate and its key"+renew, keyFile)
	}
	if time.Now().After(ca.cert.Leaf.NotAfter) {
		return nil, fmt.Errorf("the CA in %s has expired"+renew, keyFile)
	}
	if public, _ := os.ReadFile(ca.certFile); string(public) != string(ca.PEM()) {
		if err := place(ca.certFile, ca.PEM(), 0o644, os.Rename); err != nil {
			return nil, fmt.Errorf("cannot write the CA certificate: %w\nhint: make %s a folder that you can write", err, dir)
		}
	}
	return ca, nil
}

// PEM returns the certificate that clients must trust.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Certificate[0]})
}

// CertFile returns the absolute path of a file that holds PEM.
func (ca *CA) CertFile() string { return ca.certFile }

// ServerTLS returns the TLS configuration of a server that has the given names
// and IP addresses, with a fresh certificate that is good for a year.
func (ca *CA) ServerTLS(hosts ...string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Crosstalk"}},
		NotBefore:             time.Now().AddDate(0, 0, -1),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		SubjectKeyId:          []byte(rand.Text()[:20]),
		BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, ca.cert.Leaf, key.Public(), ca.cert.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate for %q: %w\nhint: give plain ASCII host names or IP addresses", hosts, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}, MinVersion: tls.VersionTLS12}, nil
}

// createCA keeps key and certificate in one file, so that processes which start
// together all end up with the same pair.
func createCA(keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Crosstalk"}, CommonName: "Crosstalk test CA " + rand.Text()[:8]},
		NotBefore:             time.Now().AddDate(0, 0, -1),
		NotAfter:              time.Now().AddDate(5, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(keyFile), 0o700); err != nil {
		return err
	}
	both := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...)
	return place(keyFile, both, 0o600, func(from, to string) error {
		if err := os.Link(from, to); err == nil || errors.Is(err, fs.ErrExist) {
			return nil
		}
		return os.Rename(from, to) // the file system has no hard links
	})
}

// place writes a file under another name, and has move put it where it belongs.
func place(path string, content []byte, mode fs.FileMode, move func(from, to string) error) error {
	temp := path + "." + rand.Text()
	defer os.Remove(temp)
	if err := os.WriteFile(temp, content, mode); err != nil {
		return err
	}
	return move(temp, path)
}

// certStore keeps the certificates of the hosts most recently intercepted.
type certStore struct {
	*lru.Cache[string, *tls.Certificate]
}

func newCertStore() certStore {
	cache, _ := lru.New[string, *tls.Certificate](256) // fails only for a size of 0
	return certStore{cache}
}

func (s certStore) Fetch(host string, sign func() (*tls.Certificate, error)) (*tls.Certificate, error) {
	if cert, ok := s.Get(host); ok {
		return cert, nil
	}
	cert, err := sign()
	if err == nil {
		s.Add(host, cert)
	}
	return cert, err
}
