# Forward and backward paths of leaps. From the repository's root:
#   Rscript tests/reference/leaps_paths.R
library(leaps)

cases <- list(
  list("datasets", "LifeCycleSavings", "sr"),
  list("datasets", "swiss", "Fertility"),
  list("datasets", "mtcars", "mpg"),
  list("datasets", "longley", "Employed"),
  list("datasets", "iris", "Sepal.Length"),
  list("MASS", "UScrime", "y"),
  list("MASS", "Boston", "medv"),
  list("MASS", "quine", "Days"),
  list("ISLR", "Hitters", "Salary")
)

load_table <- function(package, name) {
  if (name != "Hitters") return(getExportedValue(package, name))
  table <- read.csv("examples/hitters.csv", stringsAsFactors = TRUE)
  na.omit(table[vapply(table, function(column) nlevels(column) < 10, TRUE)])
}

paths <- list()
for (case in cases) for (direction in c("forward", "backward")) {
  table <- load_table(case[[1]], case[[2]])
  fit <- summary(regsubsets(reformulate(".", case[[3]]), table, nvmax = 50, method = direction))
  chosen <- fit$which[, -1]
  paths[[length(paths) + 1]] <- list(
    package = case[[1]], table = case[[2]], response = case[[3]], direction = direction,
    rss = fit$rss,
    columns = lapply(seq_len(nrow(chosen)), function(size) I(colnames(chosen)[chosen[size, ]]))
  )
}
lines <- vapply(paths, jsonlite::toJSON, "", auto_unbox = TRUE, digits = NA)
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/reference/leaps_paths.json")
