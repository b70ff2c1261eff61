// Pulls in a good part of the standard library, to have much code with inlined calls.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"text/template"
)

func main() {
	data, _ := json.Marshal(regexp.MustCompile(`\w+`).FindAllString(os.Args[0], -1))
	fmt.Println(template.Must(template.New("").Parse("{{.}}")).Execute(os.Stdout, string(data)))
}
