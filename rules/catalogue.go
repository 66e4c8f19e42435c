package rules

var catalogue = []Class{}
