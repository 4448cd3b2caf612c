# Writes glmnet.json. From the repository's root: Rscript tests/reference/glmnet.R
# Each case is posed in leanfit's terms, and converted as docs/shrinkage.md says.
suppressMessages(library(glmnet))

hitters <- na.omit(read.csv("examples/hitters.csv", row.names = 1))
births <- MASS::birthwt
insurance <- MASS::Insurance
for (name in c("District", "Group", "Age")) insurance[[name]] <- as.integer(insurance[[name]])

answers <- function(formula, data, penalty, l1_ratio = 1, family = "gaussian", weights = NULL,
                    offset = NULL, factors = NULL, ...) {
  x <- model.matrix(formula, data)[, -1]
  y <- model.response(model.frame(formula, data))
  if (is.null(weights)) weights <- rep(1, length(y))
  if (is.null(factors)) factors <- rep(1, ncol(x))
  s <- 1
  if (family == "gaussian") {
    target <- if (is.null(offset)) y else y - offset
    s <- sqrt(weighted.mean((target - weighted.mean(target, weights))^2, weights))
  }
  stretch <- l1_ratio + s * (1 - l1_ratio)
  fit <- glmnet(
    x, y, family, weights, offset, alpha = l1_ratio / stretch,
    lambda = penalty * stretch * mean(factors), penalty.factor = factors,
    control = list(thresh = 1e-22, maxit = 1e8), ...
  )
  list(penalty = penalty, coef = unname(t(as.matrix(coef(fit)))), deviance = deviance(fit))
}

low <- low ~ age + lwt + smoke + ptl + ht + ui + ftv
claims <- Claims ~ District + Group + Age
exposure <- log(insurance$Holders)
cases <- list(
  lasso = answers(Salary ~ ., hitters, c(100, 20, 2, 0.1)),
  elastic_net = answers(Salary ~ ., hitters, c(10, 1, 0.1, 0.01), 0.5),
  ridge = answers(Salary ~ ., hitters, c(10, 1, 0.01), 0),
  unscaled = answers(Salary ~ ., hitters, c(5000, 500, 50), standardize = FALSE),
  no_intercept = answers(Salary ~ ., hitters, c(100, 20, 2), intercept = FALSE),
  weighted = answers(
    Salary ~ ., hitters, c(10, 1, 0.1), 0.8,
    weights = hitters$Years, offset = hitters$Hits, factors = c(0, 3, 0.5, rep(1, 16))
  ),
  logistic_lasso = answers(low, births, c(0.06, 0.02, 0.001), 1, "binomial"),
  logistic_net = answers(low, births, c(0.1, 0.02, 0.001), 0.3, "binomial"),
  logistic_ridge = answers(low, births, c(1, 0.1, 0.001), 0, "binomial"),
  poisson_lasso = answers(claims, insurance, c(5, 1, 0.05), 1, "poisson", offset = exposure),
  poisson_ridge = answers(claims, insurance, c(50, 5, 0.1), 0, "poisson", offset = exposure),
  signed_lasso = answers(Salary ~ ., hitters, c(100, 20, 2, 0.1, 0), lower.limits = 0),
  signed_ridge = answers(
    Salary ~ ., hitters, c(10, 1, 0.01), 0,
    lower.limits = c(0, rep(-Inf, 18)), upper.limits = c(Inf, 0, rep(Inf, 17))
  ),
  signed_logistic_net = answers(
    low, births, c(0.1, 0.02, 0.001, 0), 0.3, "binomial", lower.limits = 0
  ),
  signed_poisson = answers(
    claims, insurance, c(5, 1, 0.05), 1, "poisson", offset = exposure, upper.limits = 0
  )
)

x <- model.matrix(Salary ~ ., hitters)[, -1]
penalty <- c(100, 20, 2)
tight <- list(thresh = 1e-22, maxit = 1e8)
relaxed <- glmnet(x, hitters$Salary, lambda = penalty, relax = TRUE, control = tight)
cases$relaxed <- list(penalty = penalty, coef = unname(t(as.matrix(coef(relaxed, gamma = 0.25)))))
folds <- seq_len(nrow(x))
validated <- cv.glmnet(
  x, hitters$Salary, lambda = penalty, foldid = folds, grouped = FALSE, control = tight
)
cases$left_out <- list(penalty = penalty, error = validated$cvm)
validated <- cv.glmnet(
  x, hitters$Salary, lambda = penalty, foldid = folds, grouped = FALSE, control = tight,
  lower.limits = 0
)
cases$signed_left_out <- list(penalty = penalty, error = validated$cvm)
jsonlite::write_json(cases, "tests/reference/glmnet.json", digits = 12)
