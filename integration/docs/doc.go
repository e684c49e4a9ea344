// Package docs tests the manual: the READMEs and the pages under docs/. It has only tests.
//
// A page's code blocks follow these rules:
//
//   - A yaml block is a whole definition or test file, and has no finding. If its first line is a comment
//     with a path, such as "# orders/order.yaml", that is its name. "yaml foreign" marks another program's file.
//   - A page's console blocks run in order, in one folder that holds its named files. Each line after "$ " must
//     succeed, and print the lines below it on standard output, where "..." stands for anything. "$ cat FILE" of
//     a file that is not there makes it. A command that ends in "&" runs until the page's end.
//   - A go block is an excerpt of a file with Example functions.
//   - Other blocks are not run, but their stagebell commands and flags must exist, as must those in the text.
package docs
