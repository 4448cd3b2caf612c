# The least RSS of every size, from leaps. From the repository's root:
#   Rscript tests/reference/best_subset.R
least_rss <- function(formula, data, sizes) {
  chosen <- summary(leaps::regsubsets(formula, data, nvmax = sizes, really.big = TRUE))$which
  # Refitted, since the sums of squares that leaps carries drift on collinear columns.
  x <- model.matrix(formula, data)
  y <- model.response(model.frame(formula, data))
  unname(apply(chosen, 1, function(columns) sum(lm.fit(x[, columns], y)$residuals^2)))
}
hitters <- na.omit(read.csv("examples/hitters.csv", stringsAsFactors = TRUE))
hitters <- Filter(function(column) nlevels(column) <= 2, hitters)
products <- medv ~ (crim + nox + rm + age + dis + tax + ptratio + lstat)^2
answers <- list(
  hitters = least_rss(Salary ~ ., hitters, 19),
  boston = least_rss(products, MASS::Boston, 36)
)
jsonlite::write_json(answers, "tests/reference/best_subset.json", digits = NA, pretty = TRUE)
